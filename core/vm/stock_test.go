//go:build large

package vm_test

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	bc "github.com/ireerun/ireerun/internal/bytecode"
	bt "github.com/ireerun/ireerun/internal/bytecode/bytecodetest"
)

// operands returns the values to try for a letter, or for a third operand a few of them.
func operands(op bc.Op, letter byte, position int) (all []uint64) {
	integers := []int64{0, 1, 7, -3, 33, 200, 40_000, 1<<31 - 1, -1 << 31, 1<<53 + 1, math.MaxInt64 - 1}
	floats := []float64{0, math.Copysign(0, -1), 0.5, -1.5, 2.5, 0.1, -7.25, 80, 16777217, 3e9, math.Inf(1), math.NaN()}
	if strings.HasPrefix(op.Name(), "cast.") {
		floats = floats[:len(floats)-2] // C does not say what these become.
	}
	if strings.HasPrefix(op.Name(), "fpowi.") {
		integers = integers[:4] // Stock IREE rounds at each step, and cuts the exponent to 32 bits.
	}
	for _, integer := range integers {
		divides := position == 1 && (strings.HasPrefix(op.Name(), "div.") || strings.HasPrefix(op.Name(), "rem."))
		byZero := divides && integer == 0
		if (letter == 'i' || letter == 'I') && !byZero {
			all = append(all, uint64(integer))
		}
	}
	for _, float := range floats {
		switch {
		case float < 0 && strings.HasSuffix(op.Name(), ".ui64"):
		case letter == 'f':
			all = append(all, uint64(math.Float32bits(float32(float))))
		case letter == 'F':
			all = append(all, math.Float64bits(float))
		}
	}
	if position == 2 {
		return all[3:6]
	}
	return all
}

// table returns a module whose main gives, as i64s, the bits of op's result for every combination of operands.
func table(op bc.Op) (file []byte, rows [][]uint64) {
	inputs, _, _ := strings.Cut(op.Layout(), ">")
	rows = [][]uint64{nil}
	for i := range len(inputs) {
		var longer [][]uint64
		for _, row := range rows {
			for _, operand := range operands(op, inputs[i], i) {
				longer = append(longer, append(row[:i:i], operand))
			}
		}
		rows = longer
	}
	var code bt.Code
	var results bt.List
	code.Block()
	for _, row := range rows {
		var fields []any
		for i, operand := range row {
			code.Op(bc.ConstI64, operand, 2*i)
			fields = append(fields, 2*i)
		}
		results = append(results, 8+2*len(results))
		code.Op(op, append(fields, results[len(results)-1])...)
	}
	code.Op(bc.Return, results)
	main := bt.Function{Name: "main", Signature: "0v_" + strings.Repeat("I", len(rows)), Code: code}
	return bt.Module{Functions: []bt.Function{main}}.File(), rows
}

// near allows library functions a few units in the last place, and any NaN for another.
func near(op bc.Op, got, want uint64) bool {
	units := int64(0)
	if regexp.MustCompile(`^(atan|cos|sin|exp|log|pow|fpowi|rsqrt|tanh|erf)`).MatchString(op.Name()) {
		units = 2
	}
	x, y := math.Float64frombits(got), math.Float64frombits(want)
	switch op.Layout()[len(op.Layout())-1] {
	case 'f':
		x, y = float64(math.Float32frombits(uint32(got))), float64(math.Float32frombits(uint32(want)))
	case 'F':
		units *= 32 // Go's math.Pow multiplies repeatedly.
	default:
		return got == want
	}
	distance := int64(got - want)
	return (distance >= -units && distance <= units) || (math.IsNaN(x) && math.IsNaN(y))
}

// The compiler has gained operations without a new bytecode version, so ask stock IREE about the opcodes after ours.
func TestStockIREEHasNoFurtherOpcode(t *testing.T) {
	for _, opcode := range [][]byte{
		{byte(bc.GlobalLoadF32)},
		{0xE0, byte(bc.GlobalLoadF64 - bc.GlobalLoadF32)},
		{0xE1, byte(bc.OpCount - bc.GlobalLoadF64)},
	} {
		code := append(append(bt.Code{byte(bc.Block)}, opcode...), make([]byte, 16)...)
		output, err := runStock(t, bt.Module{Functions: []bt.Function{{Name: "main", Signature: "0v_v", Code: code}}}.File())
		if err == nil || !regexp.MustCompile(`(unrecognized|unhandled).* opcode`).Match(output) {
			t.Errorf("opcode %#x: %s", opcode, output)
		}
	}
}

func runStock(t *testing.T, file []byte) ([]byte, error) {
	path := filepath.Join(t.TempDir(), "module.vmfb")
	if err := os.WriteFile(path, file, 0o600); err != nil {
		t.Fatal(err)
	}
	return exec.CommandContext(t.Context(), "iree-run-module", "--module="+path, "--function=main").CombinedOutput()
}

func TestEveryNumericOperationMatchesStockIREE(t *testing.T) {
	for _, op := range bt.PlainOps() {
		if strings.HasPrefix(op.Name(), "const.") {
			continue
		}
		file, rows := table(op)
		output, err := runStock(t, file)
		stock := regexp.MustCompile(`i64=(-?\d+)`).FindAllSubmatch(output, -1)
		if err != nil || len(stock) != len(rows) {
			t.Fatalf("%s: %v\n%s", op.Name(), err, output)
		}
		results, err := start(t, file).call("main")
		if err != nil {
			t.Fatal(err)
		}
		for i, row := range rows {
			if want, _ := strconv.ParseInt(string(stock[i][1]), 10, 64); !near(op, results[i].Bits, uint64(want)) {
				t.Errorf("%s %#x = %#x, but stock IREE gives %#x", op.Name(), row, results[i].Bits, uint64(want))
			}
		}
	}
}
