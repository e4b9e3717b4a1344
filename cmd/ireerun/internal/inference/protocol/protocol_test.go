package protocol

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/budget"
	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/core"
)

func lease() *budget.Lease { return budget.New(32 << 20).Lease() }

func input(datatype, shape, data string) string {
	return fmt.Sprintf(`{"inputs":[{"name":"x","datatype":%q,"shape":%s,"data":%s}]}`, datatype, shape, data)
}

// echo returns the JSON of a response whose outputs are the request's inputs.
func echo(request *Request) string {
	var text strings.Builder
	_, _ = (&Response{Outputs: request.Inputs}).WriteJSON(&text)
	return text.String()
}

var goodData = []struct{ datatype, shape, data, want string }{
	{"BOOL", "[4]", "[true,false,1,0]", "[true,false,true,false]"},
	{"INT8", "[2]", "[-128,127]", "[-128,127]"},
	{"UINT8", "[2]", "[255,-0]", "[255,0]"},
	{"INT64", "[4]", `[-9223372036854775808,"9223372036854775807",9007199254740993.0,1e18]`, "[-9223372036854775808,9223372036854775807,9007199254740993,1000000000000000000]"},
	{"UINT64", "[1]", "[18446744073709551615]", "[18446744073709551615]"},
	{"FP16", "[4]", `[0.1,6e-8,"nan",-Infinity]`, `[0.099975586,5.9604645e-08,"NaN","-Infinity"]`},
	{"BF16", "[4]", `[1.00390625,1.01171875,NaN,Infinity]`, `[1,1.015625,"NaN","Infinity"]`},
	{"FP32", "[2]", "[1e-50,16777217]", "[0,1.6777216e+07]"},
	{"FP64", "[2]", "[0.1,5e-324]", "[0.1,5e-324]"},
	{"INT16", "[2,1,2]", " [ [[1 , 2]] ,\n[[3,4]] ] ", "[1,2,3,4]"},
	{"INT16", "[2,0]", "[[],[]]", "[]"},
}

var badJSON = []struct{ text, want string }{
	{`[]`, "must be a JSON object"},
	{`{"inputs":{}}`, "inputs has a JSON object where an array belongs"},
	{`{"id":7}`, "id has a JSON number where a string belongs"},
	{`{"inputs":[]} x`, "not valid JSON"},
	{`{"parameters":{"timeout":"1s"}}`, "whole number of microseconds"},
	{`{"parameters":{"binary_data_output":"yes"}}`, "true or false"},
	{`{"outputs":[{"name":"y","parameters":{"classification":3}}]}`, "extension that this server lacks"},
	{`{"inputs":[{"name":"x","datatype":"FP32","data":[1]}]}`, "shape is missing"},
	{`{"inputs":[{"name":"x","datatype":"FP32","shape":[1]}]}`, "give either data or"},
	{`{"inputs":[{"name":"x","datatype":"FP32","shape":[1],"parameters":{"binary_data_size":4}}]}`, "only 0 bytes are left"},
	{`{"inputs":[{"name":"x","datatype":"FP32","shape":[1],"data":[1`, "ends inside a data array"},
	{input("FP32", "[]", "1"), "where an array belongs"},
	{input("FP32", "[]", `{"#":0}`), "data must be an array"},
	{input("BYTES", "[1]", `["a"]`), `"BYTES" is none of [BOOL`},
	{input("FP32", "[-1]", "[1]"), "negative dimension"},
	{input("FP32", "[1.5]", "[1]"), "whole number"},
	{input("FP32", "[1099511627776]", "[1]"), "takes 1099511627776 values, but 1 were sent"},
	{input("FP32", "[4294967296,4294967296]", "[]"), "too large for any tensor"},
	{input("FP32", "[1]", "[1,2]"), "takes 1 values, but 2 were sent"},
	{input("FP32", "[2,2]", "[[1],[2,3,4]]"), "neither flat nor nested"},
	{input("FP32", "[2]", "[[1,2]]"), "neither flat nor nested"},
	{input("FP32", "[2]", "[1 2]"), "comma is missing"},
	{input("FP32", "[2]", "[1,]"), `value 1 of the FP32 data, "", is not a number`},
	{input("FP32", "[1]", "[null]"), `"null", is not a number`},
	{input("FP32", "[1]", "[1e39]"), "out of range"},
	{input("FP16", "[1]", "[65520]"), "out of range"},
	{input("INT8", "[1]", "[128]"), "out of range"},
	{input("UINT32", "[1]", "[-1]"), "out of range"},
	{input("INT64", "[1]", "[1e-999999999]"), "out of range"},
	{input("INT32", "[1]", "[1.5]"), "not a whole number"},
	{input("INT32", "[1]", "[NaN]"), "not a whole number"},
	{input("BOOL", "[1]", "[2]"), "not true or false"},
	{strings.Repeat("[", 200), "nested more than 131 deep"},
}

func TestJSONValuesArriveExactly(t *testing.T) {
	for _, test := range goodData {
		request, err := DecodeJSON([]byte(input(test.datatype, test.shape, test.data)), nil, lease())
		if err != nil {
			t.Errorf("%v: %v", test, err)
		} else if got := echo(request); !strings.Contains(got, `"data":`+test.want) {
			t.Errorf("%v: got %s", test, got)
		}
	}
}

func TestBadJSONIsExplained(t *testing.T) {
	for _, test := range badJSON {
		if _, err := DecodeJSON([]byte(test.text), nil, lease()); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", test.text, err, test.want)
		}
	}
	head := []byte(`{"inputs":[{"name":"x","datatype":"BOOL","shape":[2],"parameters":{"binary_data_size":2}}]}`)
	for raw, want := range map[string]string{"\x00\x02": "0 or 1", "\x00\x01\x00": "1 bytes after the JSON"} {
		if _, err := DecodeJSON(head, []byte(raw), lease()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", raw, err, want)
		}
	}
}

func TestEveryShortFloatSurvivesJSON(t *testing.T) {
	for _, typ := range []core.ElementType{core.F16, core.BF16} {
		for bits := range uint64(1 << 16) {
			text := strings.Trim(string(appendElement(nil, typ, bits)), `"`)
			got, err := parseElement(typ, text)
			if err != nil || got != bits && (text != "NaN" || !math.IsNaN(floatOf(typ, got))) {
				t.Fatalf("%v %#x is written as %s, and read as %#x, %v", typ, bits, text, got, err)
			}
		}
	}
}

func decodeWire(data []byte, lease *budget.Lease) (*Request, error) {
	message, err := UnmarshalRequest(data, lease)
	if err != nil {
		return nil, err
	}
	return DecodeProto(message, lease)
}

func wire(datatype string, contents *pb.Contents, raw ...[]byte) []byte {
	data, _ := proto.Marshal(&pb.Request{Inputs: []*pb.Tensor{{Name: "x", Datatype: datatype, Shape: []int64{2}, Contents: contents}}, RawInputContents: raw})
	return data
}

var protoCases = []struct {
	data []byte
	want string
}{
	{wire("BOOL", &pb.Contents{BoolContents: []bool{true, false}}), "[true,false]"},
	{wire("INT8", &pb.Contents{IntContents: []int32{-128, 127}}), "[-128,127]"},
	{wire("INT8", &pb.Contents{IntContents: []int32{0, 128}}), "value 1 of the INT8 data, 128, is out of range"},
	{wire("UINT16", &pb.Contents{UintContents: []uint32{0, 65535}}), "[0,65535]"},
	{wire("UINT16", &pb.Contents{UintContents: []uint32{0, 65536}}), "out of range"},
	{wire("INT64", &pb.Contents{Int64Contents: []int64{math.MinInt64, 1}}), "[-9223372036854775808,1]"},
	{wire("UINT64", &pb.Contents{Uint64Contents: []uint64{math.MaxUint64, 1}}), "[18446744073709551615,1]"},
	{wire("FP64", &pb.Contents{Fp64Contents: []float64{0.1, math.Inf(1)}}), `[0.1,"Infinity"]`},
	{wire("FP64", &pb.Contents{Fp32Contents: []float32{1, 2}}), "takes 2 values, but 0 were sent"},
	{wire("FP16", nil), "send it in raw_input_contents"},
	{wire("FP16", nil, []byte{0, 0x3C, 0, 0xC0}), "[1,-2]"},
	{wire("FP16", nil, []byte{0}), "takes 4 bytes, but 1 were sent"},
	{wire("INT8", nil, nil, nil), "1 inputs, but 2 raw_input_contents"},
	{wire("INT8", &pb.Contents{IntContents: []int32{1, 2}}, []byte{1, 2}), "give either"},
	{[]byte{0x2A, 0xFF, 0xFF, 0xFF, 0xFF, 0x07}, "not a valid protocol buffer"},
}

func TestProto(t *testing.T) {
	for _, test := range protoCases {
		request, err := decodeWire(test.data, lease())
		got := fmt.Sprint(err)
		if err == nil {
			got = echo(request)
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("got %s, want %s", got, test.want)
		}
	}
}

func TestSmallPartsCannotAddUpToMuchMemory(t *testing.T) {
	const parts = 1 << 20
	field := func(number protowire.Number, content []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), content)
	}
	decodeJSON := func(data []byte, lease *budget.Lease) (*Request, error) { return DecodeJSON(data, nil, lease) }
	for name, test := range map[string]struct {
		decode func([]byte, *budget.Lease) (*Request, error)
		data   []byte
	}{
		"JSON inputs":  {decodeJSON, []byte(`{"inputs":[` + strings.Repeat("{},", parts) + "{}]}")},
		"JSON arrays":  {decodeJSON, []byte(`{"inputs":[{` + strings.Repeat(`"data":[],`, parts) + `"a":1}]}`)},
		"JSON shape":   {decodeJSON, []byte(input("FP32", "["+strings.Repeat("1,", parts)+"1]", "[1]"))},
		"proto inputs": {decodeWire, bytes.Repeat(field(5, nil), parts)},
		"proto raw":    {decodeWire, bytes.Repeat(field(7, nil), parts)},
		"proto shape":  {decodeWire, field(5, field(3, make([]byte, 4*parts)))},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := test.decode(test.data, lease())
		runtime.ReadMemStats(&after)
		if took := after.TotalAlloc - before.TotalAlloc; outcome.Of(err) != outcome.TooLarge || took > 8<<20 {
			t.Errorf("%s: %v, after allocating %d bytes", name, err, took)
		}
	}
}

// checkDecoded requires a refusal to be the client's fault, and what was accepted to survive a trip through JSON.
func checkDecoded(t *testing.T, request *Request, err error) {
	if err != nil {
		if o := outcome.Of(err); o != outcome.Invalid && o != outcome.TooLarge && o != outcome.Unsupported {
			t.Fatalf("%v: %v", o, err)
		}
		return
	}
	text := echo(request)
	again, err := DecodeJSON([]byte(strings.Replace(text, `"outputs":[`, `"inputs":[`, 1)), nil, lease())
	if outcome.Of(err) != outcome.TooLarge && (err != nil || !json.Valid([]byte(text)) || echo(again) != text) {
		t.Fatalf("%s does not read back: %v", text, err)
	}
}

func FuzzDecodeJSON(f *testing.F) {
	for _, test := range goodData {
		f.Add([]byte(input(test.datatype, test.shape, test.data)), []byte{})
	}
	for _, test := range badJSON {
		f.Add([]byte(test.text), []byte{1, 2, 3, 4})
	}
	f.Fuzz(func(t *testing.T, text, raw []byte) {
		request, err := DecodeJSON(text, raw, lease())
		checkDecoded(t, request, err)
	})
}

func FuzzDecodeProto(f *testing.F) {
	for _, test := range protoCases {
		f.Add(test.data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		request, err := decodeWire(data, lease())
		checkDecoded(t, request, err)
	})
}
