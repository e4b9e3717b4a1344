// Package tensorio reads a function's arguments from the command line and from files, and writes its results to files,
// as IREE's tools do.
//
// Where the stock tools would misread an input in silence, this package returns an error or gives a notice.
package tensorio

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
	"github.com/ireerun/ireerun/internal/status"
)

// Input is a value whose type is known but whose bytes are not yet read, so that they can go straight to a device.
type Input struct {
	Kind hostvalue.Kind
	hostvalue.Layout
	// Fill writes the elements into data, which has [element.ByteSize] bytes. It is nil for [hostvalue.Null].
	// It may be called once, and only until the function that was given the Input returns.
	Fill func(data []byte) error
}

// Value reads the input into host memory.
func (in Input) Value() (hostvalue.Value, error) {
	if in.Kind == hostvalue.Null {
		return hostvalue.Value{}, nil
	}
	size, err := element.ByteSize(in.Type, in.Shape)
	if err != nil {
		return hostvalue.Value{}, err
	}
	v := hostvalue.Value{Kind: in.Kind, Layout: in.Layout, Data: make([]byte, size)}
	return v, in.Fill(v.Data)
}

// ReadInputs reads --input values against a function's parameters, and gives each in turn to use.
// Whatever is read in a way that the user may not have meant is told to notice.
func ReadInputs(specs []string, params []Param, notice func(string), use func(Input) error) error {
	r := reader{noun: "input", params: params, strict: true, notice: notice, use: use}
	return r.readAll(specs)
}

// ReadExpected reads --expected_output values. The results supply only what a value leaves unsaid, such as the type
// of a bare number; a value of another type or shape is returned as it is, for [hostvalue.Compare] to report.
func ReadExpected(specs []string, results []hostvalue.Value, notice func(string)) ([]hostvalue.Value, error) {
	// An expectation larger than its result is wrong already; it is read only to be shown.
	const spareBytes = 256 << 20
	var expected []hostvalue.Value
	r := reader{
		noun:   "expected output",
		notice: notice,
		use: func(in Input) error {
			result := results[len(expected)]
			if size, _ := element.ByteSize(in.Type, in.Shape); size > len(result.Data)+spareBytes {
				return fmt.Errorf("it is %s, but the result is %s", in.Layout, result.Layout)
			}
			value, err := in.Value()
			expected = append(expected, value)
			return err
		},
	}
	for _, result := range results {
		param := Param{Kind: hostvalue.Reference}
		if result.Kind == hostvalue.Scalar || result.Kind == hostvalue.Tensor {
			param = Param{Kind: result.Kind, Layout: result.Layout, Ranked: true}
		}
		r.params = append(r.params, param)
	}
	err := r.readAll(specs)
	if short, ok := errors.AsType[*countError](err); ok && short.given < len(results) {
		return expected, nil // Compare reports it, as stock IREE does.
	}
	return expected, err
}

// reader holds the state that the values of one flag share.
type reader struct {
	noun   string
	params []Param
	strict bool // Values must fit their parameters.
	notice func(string)
	use    func(Input) error

	done  int    // How many values have been used.
	spec  string // The one being read.
	files []*inputFile
}

type countError struct {
	noun   string
	params []Param
	given  int
}

func (e *countError) Error() string {
	var wanted []string
	for _, param := range e.params {
		wanted = append(wanted, param.String())
	}
	if len(wanted) == 0 {
		return fmt.Sprintf("wrong %s count: expected none, given %d", e.noun, e.given)
	}
	return fmt.Sprintf("wrong %s count: expected %d (%s), given %d", e.noun, len(wanted), brief(strings.Join(wanted, ", ")), e.given)
}

func (e *countError) StatusCode() status.Code { return status.InvalidArgument }

func (r *reader) readAll(specs []string) error {
	defer func() {
		for _, f := range r.files {
			f.file.Close()
		}
	}()
	spreads := slices.ContainsFunc(specs, func(spec string) bool { return strings.HasPrefix(unquote(spec), "*") })
	tooFew := r.strict && !spreads && len(specs) < len(r.params)
	if tooFew || len(specs) > len(r.params) {
		return &countError{r.noun, r.params, len(specs)}
	}
	for i, spec := range specs {
		if r.done == len(r.params) {
			return &countError{r.noun, r.params, r.done + len(specs) - i}
		}
		r.spec = unquote(spec)
		if err := r.read(r.spec); err != nil {
			return status.Errorf(codeOf(err), "%s: %w", r.label(), err)
		}
	}
	if r.done < len(r.params) {
		return &countError{r.noun, r.params, r.done}
	}
	for _, f := range r.files {
		switch {
		case f.leftover != nil && f.continued:
			r.notice(fmt.Sprintf("the last %d bytes of %s are not used", f.size-f.furthest, f.path))
		case f.leftover != nil:
			return status.Errorf(status.InvalidArgument, "%w", f.leftover)
		}
	}
	return nil
}

func (r *reader) label() string {
	if r.done < len(r.params) && r.param().Name != "" {
		return fmt.Sprintf("%s %q (%s)", r.noun, r.param().Name, brief(r.spec))
	}
	return fmt.Sprintf("%s %d (%s)", r.noun, r.done, brief(r.spec))
}

func (r *reader) note(text string) { r.notice(r.label() + ": " + text) }

func (r *reader) param() Param { return r.params[r.done] }

func codeOf(err error) status.Code {
	switch code := status.Of(err); {
	case code != status.Unknown:
		return code
	case errors.Is(err, fs.ErrNotExist):
		return status.NotFound
	case errors.Is(err, fs.ErrPermission):
		return status.PermissionDenied
	}
	return status.InvalidArgument
}

// unquote drops the blanks and quotes that a value keeps when no shell has seen it, as in a flag file.
func unquote(text string) string {
	text = strings.TrimSpace(text)
	quoted := len(text) >= 2 && strings.ContainsRune(`"'`, rune(text[0])) && text[len(text)-1] == text[0]
	if quoted {
		return strings.TrimSpace(text[1 : len(text)-1])
	}
	return text
}

func (r *reader) read(spec string) error {
	param := r.param()
	kind := param.Kind
	if rest, ok := strings.CutPrefix(spec, "&"); ok {
		if r.strict && (kind == hostvalue.Scalar || kind == hostvalue.Tensor) {
			return fmt.Errorf("the function takes %s, but & gives a plain buffer", param)
		}
		spec = rest
		if kind != hostvalue.HostBuffer {
			kind = hostvalue.DeviceBuffer
		}
	} else if kind == hostvalue.Reference {
		kind = hostvalue.Tensor
	}
	switch {
	case spec == "":
		return fmt.Errorf("it is empty; expected %s", param)
	case spec == "(null)" || spec == "(ignored)":
		if kind == hostvalue.Scalar && r.strict {
			return r.readText(kind, param.Layout, "")
		}
		return r.deliver(Input{})
	case kind == hostvalue.List:
		return errors.New("the function takes a vm.list, which the command line cannot spell; pass (null), or use the Go API")
	case isFileSpec(spec):
		return r.readFile(kind, nil, spec)
	}
	prefix, text, hasValues := strings.Cut(spec, "=")
	layout, err := parseLayout(prefix)
	switch {
	case err != nil && hasValues:
		return err
	case err != nil:
		return r.readBare(kind, spec, err)
	}
	text = unquote(text)
	if isFileSpec(text) && text[0] != '*' {
		return r.readFile(kind, &layout, text)
	}
	return r.readText(kind, layout, text)
}

// isFileSpec tells @file, +file and *file from a number with a plus sign, and from an opaque type such as *8=FF.
func isFileSpec(text string) bool {
	if text == "" || !strings.ContainsRune("@+*", rune(text[0])) {
		return false
	}
	prefix, _, _ := strings.Cut(text, "=")
	_, isType := element.Parse(prefix)
	_, err := parseFloat(splitElements(text)[0], element.F64)
	return !isType && err != nil
}

// readBare reads values that have no shape or type before them. notLayout says why the text is not those alone.
func (r *reader) readBare(kind hostvalue.Kind, text string, notLayout error) error {
	param := r.param()
	words := splitElements(text)
	if len(words) == 1 && namesFile(text) {
		return fmt.Errorf("to read a file, write @%s", text)
	}
	if kind != hostvalue.Scalar && strings.Contains(text, "x") && !strings.HasPrefix(text, "0x") {
		return notLayout
	}
	if kind != hostvalue.Scalar && (param.Type == 0 || !param.Ranked) {
		return errors.New("the signature gives no type for it, so write the shape and type first, as in 2x3xf32=1 2 3 4 5 6")
	}
	layout := param.Layout
	var err error
	layout.Shape, err = fillShape(layout.Shape, text, len(words))
	if err != nil {
		return err
	}
	if _, err := element.ByteSize(layout.Type, layout.Shape); err != nil || layout.Count() != len(words) {
		if kind == hostvalue.Scalar {
			return fmt.Errorf("expected %s, given %d values", param, len(words))
		}
		example := exampleLayout(layout, len(words), rowLength(text))
		return fmt.Errorf("expected %s; write the shape and type first, as in %s=%s", param, example, brief(text))
	}
	if !hasRowsOf(layout, rowLength(text)) {
		return fmt.Errorf("expected %s, given rows of %d values", param, rowLength(text))
	}
	return r.readText(kind, layout, text)
}

// exampleLayout makes each open dimension 1, except that the last of them takes all the values if it can.
// If the values are written in rows, an open last dimension has their length.
func exampleLayout(layout hostvalue.Layout, count, row int) hostvalue.Layout {
	layout.Shape = slices.Clone(layout.Shape)
	if axis := len(layout.Shape) - 1; row > 0 && axis >= 0 && layout.Shape[axis] == element.Dynamic {
		layout.Shape[axis] = row
	}
	last := -1
	for axis, size := range layout.Shape {
		if size == element.Dynamic {
			layout.Shape[axis] = 1
			last = axis
		}
	}
	if others := layout.Count(); last >= 0 && others > 0 {
		layout.Shape[last] = max(count/others, 1)
	}
	return layout
}

// namesFile reports whether text is the path of a file, and cannot be read as a number.
func namesFile(text string) bool {
	if _, err := os.Stat(text); err != nil {
		return false
	}
	_, err := parseFloat(text, element.F64)
	return err != nil
}

// hasRowsOf reports whether the last dimension of l has that length. Zero stands for any.
func hasRowsOf(l hostvalue.Layout, length int) bool {
	return length == 0 || len(l.Shape) > 0 && l.Shape[len(l.Shape)-1] == length
}

func (r *reader) readText(kind hostvalue.Kind, layout hostvalue.Layout, text string) error {
	if err := r.check(kind, layout); err != nil {
		return err
	}
	words := splitElements(text)
	if len(words) == 0 && text != "" && layout.Count() > 0 {
		return fmt.Errorf("%s has %d elements, but no values are given; write %[1]s alone for zeros", layout, layout.Count())
	}
	signed := hostvalue.Layout{Type: r.param().withSign(layout.Type), Shape: layout.Shape}
	fill, err := parseElements(signed, words, r.note)
	if err != nil {
		return err
	}
	if !hasRowsOf(layout, rowLength(text)) {
		r.note(fmt.Sprintf("the values come in rows of %d, but are read in order as %s", rowLength(text), layout))
	}
	return r.deliver(Input{kind, signed, fill})
}

// check refuses a layout that the current parameter does not take.
func (r *reader) check(kind hostvalue.Kind, layout hostvalue.Layout) error {
	param := r.param()
	fits := param.takesType(layout.Type) && param.takesShape(layout.Shape)
	wrongScalar := kind == hostvalue.Scalar && (!fits || len(layout.Shape) > 0)
	wrongTensor := kind == hostvalue.Tensor && r.strict && !fits
	if wrongScalar || wrongTensor {
		return fmt.Errorf("expected %s, given %s", param, layout)
	}
	return nil
}

func (r *reader) deliver(in Input) error {
	// An unsigned number for a signed scalar keeps its type, so that the call can refuse one that is too large.
	keepsType := r.param().Sign == element.Signed && element.KindOf(in.Type) == element.Unsigned
	if in.Kind == hostvalue.Scalar && !keepsType {
		in.Type = r.param().Type // The two may differ in sign.
	}
	if err := r.use(in); err != nil {
		return err
	}
	r.done++
	return nil
}
