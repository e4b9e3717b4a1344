package hostvalue

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
)

// maxEmptyRows bounds the rows printed for a tensor with no elements, whose other dimensions cost no memory.
const maxEmptyRows = 1 << 20

// Print writes results as iree-run-module does, with at most limit elements of each tensor.
func Print(w io.Writer, results []Value, limit int) error {
	out := bufio.NewWriter(w)
	return errors.Join(printList(out, "result", results, limit), out.Flush())
}

// PrintValue writes one result as [Print] does, without its name.
func PrintValue(w io.Writer, v Value, limit int) error {
	out := bufio.NewWriter(w)
	return errors.Join(printValue(out, v, limit), out.Flush())
}

// PrintTensor writes the layout and all the elements of v, as in 2x3xf32=[1 2 3][4 5 6].
func PrintTensor(w io.Writer, v Value) error {
	out := bufio.NewWriter(w)
	return errors.Join(printTensor(out, v, math.MaxInt), out.Flush())
}

func printList(out *bufio.Writer, name string, values []Value, limit int) error {
	for i, v := range values {
		fmt.Fprintf(out, "%s[%d]: ", name, i)
		if err := printValue(out, v, limit); err != nil {
			return fmt.Errorf("%s[%d]: %w", name, i, err)
		}
	}
	return nil
}

func printValue(out *bufio.Writer, v Value, limit int) (err error) {
	switch v.Kind {
	case Null:
		fmt.Fprint(out, "(null)")
	case Scalar:
		fmt.Fprintf(out, "%s=%s", v.Type, strings.ToLower(formatElement(v.Data, v.Type, 0)))
	case Tensor:
		fmt.Fprintln(out, v.VMType())
		err = printTensor(out, v, limit)
	case List:
		fmt.Fprintln(out, v.VMType())
		err = printList(out, "child_list", v.Items, limit)
	default:
		fmt.Fprintf(out, "%s\n(no printer)", v.VMType())
	}
	fmt.Fprintln(out)
	return err
}

func printTensor(out *bufio.Writer, v Value, limit int) error {
	if err := v.ValidateElements(); err != nil {
		return err
	}
	fmt.Fprintf(out, "%s=", v.Layout)
	p := printer{out: out, Value: v, limit: limit}
	if len(v.Shape) == 0 {
		p.printRow(1)
	} else {
		p.printRows(v.Shape)
	}
	return nil
}

type printer struct {
	Value
	out            *bufio.Writer
	limit, printed int
	emptyRows      int
}

func (p *printer) printRows(shape []int) {
	if len(shape) == 1 {
		p.printRow(shape[0])
		return
	}
	for range shape[0] {
		if len(p.Data) == 0 {
			p.emptyRows++
			if p.emptyRows > maxEmptyRows {
				fmt.Fprint(p.out, "...")
				return
			}
		}
		fmt.Fprint(p.out, "[")
		p.printRows(shape[1:])
		fmt.Fprint(p.out, "]")
	}
}

func (p *printer) printRow(length int) {
	shown := min(length, p.limit-p.printed)
	for i := range shown {
		if i > 0 {
			fmt.Fprint(p.out, " ")
		}
		fmt.Fprint(p.out, formatElement(p.Data, p.Type, p.printed))
		p.printed++
	}
	if shown < length {
		fmt.Fprint(p.out, "...")
	}
}
