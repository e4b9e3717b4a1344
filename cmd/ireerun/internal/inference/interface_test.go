package inference_test

import (
	"fmt"
	"net/http"
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
	"github.com/ireerun/ireerun/core"
)

func TestAModelIsServedWithItsOwnNamesAndSigns(t *testing.T) {
	c := start(t, options(featureModel("interface", "main"), featureModel("interface", "brighten")))
	c.get("/v2/models/main").expect(http.StatusOK, `{"name":"ids","datatype":"INT64","shape":[-1,-1],"dim_names":["batch","length"]}`)
	c.get("/v2/models/brighten").expect(http.StatusOK, `{"name":"sum","datatype":"UINT8","shape":[2]}`)
	var metadata pb.ModelMetadata
	if err := c.rpc.Invoke(t.Context(), "/inference.GRPCInferenceService/ModelMetadata", &pb.ModelName{Name: "main"}, &metadata); err != nil {
		t.Fatal(err)
	}
	if metadata.GetInputs()[1].GetName() != "mask" || metadata.GetProperties()["outputs.found.dim_names"] != `["batch",""]` {
		t.Errorf("got %v", &metadata)
	}
	const request = `{"inputs":[{"name":"image/pixels:0","datatype":"UINT8","shape":[2],"data":[100,200]},
		{"name":"change.1","datatype":%q,"shape":[2],"data":[100,%d]}]}`
	c.infer("brighten", fmt.Sprintf(request, "INT8", -1)).expect(http.StatusOK, `"datatype":"UINT8","shape":[2],"data":[200,199]`)
	c.infer("brighten", fmt.Sprintf(request, "UINT8", 200)).expect(http.StatusBadRequest, "element [1] is 200")
}

func TestDeclaredBoundsTurnACrashIntoABadRequest(t *testing.T) {
	bounded := caseModel("lookup_far")
	bounded.Interface.Inputs = map[string]core.Declaration{"1": {Min: new(int64(0)), Max: new(int64(4))}}
	c := start(t, options(bounded))
	c.infer("lookup_far", lookup(0, 1<<40)).expect(http.StatusBadRequest, "input1", "element [1] is 1099511627776, but must be from 0 to 4")
	_, err := c.call(t.Context(), lookupRPC(0, -1))
	expectCode(t, err, codes.InvalidArgument, "element [1] is -1")
	c.checkLookup(2)
	if restarts := c.metric(`ireerun_device_restarts_total{model="lookup_far",device="local-sync"}`); restarts != 0 {
		t.Errorf("the device restarted %v times", restarts)
	}

	bounded.Interface.Inputs = map[string]core.Declaration{"1": {Dims: []string{"a", "b"}}}
	expectError(t, failureOf(t, options(bounded)), "models.lookup_far.inputs.1.dims: 2 dimensions")
}
