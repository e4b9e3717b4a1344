package offer

import "testing"

func TestParse(t *testing.T) {
	for export, want := range map[string]string{
		"offer_matmul_v1":            "matmul_v1",
		"offer_matmul_v1__3x2":       "matmul_v1",
		"offer_matmul_v1__Any__text": "matmul_v1",
		"offer_matmul_v1___3":        "matmul_v1",
		"offer_matmul_v1__":          "matmul_v1",
		"offer_matmul_":              "",
		"offer_matMul":               "",
		"offer_mat.mul":              "",
		"offer__matmul":              "",
		"offer___matmul":             "",
		"offer_":                     "",
		"main_offer_matmul":          "",
		"matmul":                     "",
	} {
		if name, ok := Parse(export); name != want || ok != (want != "") {
			t.Errorf("Parse(%q) = %q, %v; want %q", export, name, ok, want)
		}
	}
}
