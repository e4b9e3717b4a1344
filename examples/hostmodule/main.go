// Command hostmodule gives a module Go functions to call.
//
// The test program in matmul.mlir imports matrices.generate for its inputs and matrices.check_matmul to judge its
// result, so one small module tests any size and holds no data.
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/plugins"
)

//go:embed matmul.vmfb
var program []byte

func main() {
	plugins.Embed()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	runtime, err := core.Open(ctx, core.Config{})
	if err != nil {
		return err
	}
	defer runtime.Close()
	module, err := runtime.LoadBytes(ctx, program, core.WithHostModule("matrices", map[string]any{
		"generate":     generate,
		"check_matmul": checkMatmul,
	}))
	if err != nil {
		return err
	}
	for _, test := range []string{"test_matmul", "test_faulty_matmul"} {
		for _, size := range [][3]int{{1, 1, 1}, {33, 70, 17}} {
			_, err := module.Call(ctx, test, size[0], size[1], size[2])
			var wrong *wrongProduct
			switch {
			case err == nil:
				fmt.Println(test, size, "passed")
			case errors.As(err, &wrong): // A host function's error reaches the caller intact.
				fmt.Println(test, size, "failed:", wrong)
			default:
				return err
			}
		}
	}
	return nil
}

// generate returns a matrix of small whole numbers, whose products add up exactly in any order.
func generate(rows, columns int32, seed int64) core.Array {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	values := make([]float32, int(rows)*int(columns))
	for i := range values {
		values[i] = float32(random.IntN(9) - 4)
	}
	return core.ArrayOf(values, int(rows), int(columns))
}

// checkMatmul fails the call unless product is lhs times rhs.
func checkMatmul(ctx context.Context, lhs, rhs, product *core.Tensor) error {
	a, errA := core.Read[float32](ctx, lhs)
	b, errB := core.Read[float32](ctx, rhs)
	c, errC := core.Read[float32](ctx, product)
	if err := errors.Join(errA, errB, errC); err != nil {
		return err
	}
	m, k := lhs.Shape()[0], lhs.Shape()[1]
	n := rhs.Shape()[1]
	if rhs.Shape()[0] != k || !slices.Equal(product.Shape(), []int{m, n}) {
		return fmt.Errorf("%v times %v cannot give %v", lhs, rhs, product)
	}
	for row := range m {
		for column := range n {
			var want float32
			for i := range k {
				want += a[row*k+i] * b[i*n+column]
			}
			if got := c[row*n+column]; got != want {
				return &wrongProduct{row: row, column: column, got: got, want: want}
			}
		}
	}
	return nil
}

// wrongProduct is the first element of a product that is wrong.
type wrongProduct struct {
	row, column int
	got, want   float32
}

func (w *wrongProduct) Error() string {
	return fmt.Sprintf("element [%d, %d] is %v, not %v", w.row, w.column, w.got, w.want)
}
