package inference_test

import "testing"

func TestOddWidthsAndPackedBooleans(t *testing.T) {
	t.Parallel()
	c := start(t, options(featureModel("odd_widths", "twice"), featureModel("odd_widths", "middle"),
		featureModel("packed_booleans", "widen"), featureModel("packed_booleans", "bits")))

	c.get("/v2/models/twice").expect(200, `{"name":"input0","datatype":"INT8","shape":[4]}`)
	c.infer("twice", inputs("INT8 [4] [1,-2,15,-16]")).expect(200, `"datatype":"INT8"`, "[2,-4,30,-32]")
	c.infer("twice", inputs("INT8 [4] [0,100,0,0]")).expect(400, "element 1 is 100", "i6")
	c.infer("middle", inputs("UINT16 [4] [0,4095,2048,0]")).expect(200, `"datatype":"UINT16"`, "[4095,2048]")

	c.infer("widen", inputs("BOOL [16] [1,0,1,1,0,0,0,1,0,0,0,0,1,1,1,0]")).expect(200, "[1,0,1,1,0,0,0,1,0,0,0,0,1,1,1,0]")
	c.infer("bits", inputs("INT8 [2] [2,0]")).expect(200, `"datatype":"BOOL","shape":[16]`, "[false,true,false,false,")
}
