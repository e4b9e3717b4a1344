package tensorio

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
)

// readFile reads @path from its start, +path from where it was left, or all the remaining arrays of *path.
// stated is the shape and type written before the path, if any.
func (r *reader) readFile(kind hostvalue.Kind, stated *hostvalue.Layout, spec string) error {
	mode := spec[0]
	f, member, err := r.open(unquote(spec[1:]))
	if err == nil && mode == '@' {
		err = f.rewind()
	}
	switch {
	case err != nil:
		return err
	case stated != nil && !isArrayFile(f, *stated):
		return r.readRaw(kind, *stated, f, mode == '+')
	case !f.holdsArrays() && !f.atEnd():
		layout := "4xf32"
		if param := r.param(); param.Ranked && param.Type != 0 && !slices.Contains(param.Shape, element.Dynamic) {
			layout = param.Layout.String()
		}
		return fmt.Errorf("%s is not a .npy or .npz file; for raw bytes, write the shape and type first, as in %s=@%[1]s",
			f.path, layout)
	case mode != '*' || member != "":
		return r.readArray(kind, stated, f, member)
	}
	for {
		if err := r.readArray(kind, nil, f, ""); err != nil || f.atEnd() {
			return err
		}
		if r.done == len(r.params) {
			return fmt.Errorf("%s has more arrays than the %d expected", f.path, len(r.params))
		}
		kind = r.param().Kind
		if kind == hostvalue.Reference || kind == hostvalue.List {
			kind = hostvalue.Tensor
		}
	}
}

// isArrayFile reports whether a file given with a shape is a NumPy file all the same. Any file may be passed whole as bytes.
func isArrayFile(f *inputFile, stated hostvalue.Layout) bool {
	size, _ := element.ByteSize(stated.Type, stated.Shape)
	hasStatedSize := f.archive == nil && f.remaining() == int64(size)
	if hasStatedSize && (stated.Type.Bits() == 8 || !f.startsWith(npyMagic)) {
		return false
	}
	return f.holdsArrays()
}

// open returns the file that path names, and the array's name if path is FILE:NAME.
func (r *reader) open(path string) (*inputFile, string, error) {
	if i := slices.IndexFunc(r.files, func(f *inputFile) bool { return f.path == path }); i >= 0 {
		return r.files[i], "", nil
	}
	f, err := openInputFile(path)
	if err == nil {
		r.files = append(r.files, f)
		return f, "", nil
	}
	isAbsent := errors.Is(err, fs.ErrNotExist) || runtime.GOOS == "windows" // There, FILE:NAME may be no valid path.
	if colon := strings.LastIndexByte(path, ':'); colon > len(filepath.VolumeName(path)) && isAbsent {
		if archive, _, archiveErr := r.open(path[:colon]); archiveErr == nil {
			return archive, path[len(archive.path)+1:], nil // The name may hold colons too.
		}
	}
	return nil, "", err
}

func (r *reader) readRaw(kind hostvalue.Kind, layout hostvalue.Layout, f *inputFile, continued bool) error {
	if err := r.check(kind, layout); err != nil {
		return err
	}
	size, _ := element.ByteSize(layout.Type, layout.Shape)
	wrongSize := fmt.Errorf("%s is %d bytes, but %s has %d", layout, size, f.path, f.remaining())
	if continued {
		wrongSize = fmt.Errorf("%w left", wrongSize)
	}
	if f.size >= 0 && int64(size) > f.remaining() {
		return wrongSize
	}
	// A later input may continue in the file, so what is left over is judged when all are read.
	f.reached(f.offset+int64(size), f.size, fmt.Errorf("%s: %w", r.label(), wrongSize))
	f.continued = f.continued || continued
	layout.Type = r.param().withSign(layout.Type)
	return r.deliver(Input{kind, layout, func(data []byte) error {
		if err := readAll(f, data, 0, len(data)); err != nil {
			return err
		}
		return checkSpareBits(layout, data)
	}})
}

func (r *reader) readArray(kind hostvalue.Kind, stated *hostvalue.Layout, f *inputFile, member string) error {
	a, err := f.nextArray(member)
	if err != nil {
		return err
	}
	want := r.param()
	if stated != nil {
		want = Param{Kind: hostvalue.Tensor, Layout: *stated, Ranked: true, Sign: want.Sign}
		if !want.takesShape(a.Shape) {
			return fmt.Errorf("%s is a NumPy file that holds %s, not the raw bytes of %s", f.path, a.Layout, stated)
		}
	}
	to, converting, err := chooseType(a.Layout, want, r.strict || stated != nil || kind == hostvalue.Scalar)
	if err != nil {
		return err
	}
	layout := hostvalue.Layout{Type: to, Shape: a.Shape}
	if r.check(kind, layout) != nil {
		return fmt.Errorf("expected %s, but %s holds %s", r.param(), f.path, a.Layout)
	}
	return r.deliver(Input{kind, layout, func(data []byte) error {
		if err := readArray(a.data, a.npyHeader, to, data, converting); err != nil {
			return err
		}
		if !converting {
			if err := checkSpareBits(layout, data); err != nil {
				return err
			}
		}
		if converting && !element.Fits(a.Type, to) {
			r.note(fmt.Sprintf("converted from %s to %s; every value is kept exactly", a.Type, to))
		}
		return a.finish()
	}})
}

// isSavedAsVoid reports whether t is a number type that NumPy lacks: a packed or very wide integer, bf16 or an 8-bit float.
func isSavedAsVoid(t element.Type) bool {
	isSmallFloat := hostvalue.IsFloat(t) && t.Bits() < 32
	isWideInteger := element.IsInteger(t) && t.Bits() > 64
	return hostvalue.IsPacked(t) || isWideInteger || isSmallFloat && t != element.F16
}

// chooseType decides what an array's elements become, and whether by value rather than bit for bit.
func chooseType(file hostvalue.Layout, want Param, mustFit bool) (to element.Type, converting bool, err error) {
	from := file.Type
	to = want.Type
	switch {
	case to == 0 || from == to:
		return from, false, nil
	case element.KindOf(from) == element.Opaque:
		// Only types that NumPy lacks are saved as void, so the bits of one are never taken for an i16.
		if isSavedAsVoid(to) && hostvalue.CellSize(to) == hostvalue.CellSize(from) {
			return to, false, nil
		}
	case element.KindOf(to) == element.Opaque || element.Fits(from, to) && element.KindOf(to) == element.Signless:
		return from, false, nil
	case hostvalue.IsNumber(from) && hostvalue.IsNumber(to):
		if element.IsPadded(to) && element.KindOf(to) == element.Signless && element.KindOf(from) == element.Unsigned {
			return element.Make(element.Unsigned, to.Bits()), true, nil // As a uint8 fits an i8.
		}
		if mustFit || isWidenedInNpy(to) {
			return want.withSign(to), true, nil
		}
	}
	if !mustFit {
		return from, false, nil
	}
	if element.KindOf(from) == element.Opaque {
		return 0, false, fmt.Errorf(
			"expected %s, but the file holds %d-byte elements of a type that it does not name, such as bf16 or f8",
			want, hostvalue.CellSize(from))
	}
	return 0, false, fmt.Errorf("expected %s, but the file holds %s", want, file)
}
