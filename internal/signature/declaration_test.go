package signature

import "testing"

const declaration = `sync func @main(%x: tensor<?x3xcomplex<f32>> {a = "(,\""}, %n: index, ` +
	`%out: !hal.buffer {map = affine_map<(i, j) -> (i)>}, %l: !util.list<?>) -> ` +
	`(%y: tensor<i1, #encoding>, %z: tensor<2xindex>)`

func TestDeclaration(t *testing.T) {
	s := Signature{Name: "main", Inputs: fromCodes("rIrr", "input"), Outputs: fromCodes("rr", "output")}
	s.readDeclaration(declaration)
	const want = "main(x: ?x3xcf64, n: i64, out: buffer, l: list) -> (y: 0-d i1, z: tensor)"
	if got := s.String(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzDeclaration(f *testing.F) {
	f.Add(declaration)
	f.Add(`(%a: tensor<, ", %b: tensor<9x>) -> (`)
	f.Fuzz(func(t *testing.T, text string) {
		s := Signature{Inputs: fromCodes("rI", "input"), Outputs: fromCodes("r", "output")}
		s.readDeclaration(text)
		if s.Inputs[1].Kind != Scalar || s.Inputs[0].Kind == Scalar {
			t.Errorf("the declaration overruled the calling convention: %v", &s)
		}
	})
}
