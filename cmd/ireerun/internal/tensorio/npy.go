package tensorio

// The header is read here because sbinet/npyio, the one well-kept Go library, refuses format version 3, allocates
// whatever length a header claims, and panics on a header with no newline.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
)

const (
	npyMagic     = "\x93NUMPY"
	npyMaxHeader = 1 << 16
	npyAlignment = 64
)

// npyHeader describes the array that follows it in a file.
type npyHeader struct {
	// Layout's type is opaque for the types that NumPy does not know itself, such as those of ml_dtypes.
	hostvalue.Layout
	bigEndian, fortranOrder bool
}

type npyFields struct{ descr, order, shape *regexp.Regexp }

var npyPatterns = sync.OnceValue(func() npyFields {
	field := func(key, value string) *regexp.Regexp {
		return regexp.MustCompile(`['"]` + key + `['"]\s*:\s*` + value)
	}
	return npyFields{
		descr: field("descr", `(?:['"]([^'"]*)['"]|\[)`),
		order: field("fortran_order", `(True|False)`),
		shape: field("shape", `\(([^)]*)\)`),
	}
})

func readNpyHeader(r io.Reader) (npyHeader, error) {
	cut := errors.New("the file ends inside a .npy header")
	var start [len(npyMagic) + 2]byte
	if _, err := io.ReadFull(r, start[:]); err != nil {
		return npyHeader{}, cut
	}
	if string(start[:len(npyMagic)]) != npyMagic {
		return npyHeader{}, errors.New("no .npy array starts here")
	}
	version := int(start[len(npyMagic)])
	if version < 1 || version > 3 {
		return npyHeader{}, fmt.Errorf("the .npy format version is %d; versions 1 to 3 exist", version)
	}
	var length [4]byte
	if _, err := io.ReadFull(r, length[:min(2*version, 4)]); err != nil {
		return npyHeader{}, cut
	}
	size := binary.LittleEndian.Uint32(length[:])
	if size > npyMaxHeader {
		return npyHeader{}, fmt.Errorf("the .npy header has %d bytes; the limit is %d", size, npyMaxHeader)
	}
	text := make([]byte, size)
	if _, err := io.ReadFull(r, text); err != nil {
		return npyHeader{}, cut
	}
	return parseNpyHeader(string(text))
}

func parseNpyHeader(text string) (npyHeader, error) {
	patterns := npyPatterns()
	descr := patterns.descr.FindStringSubmatch(text)
	order := patterns.order.FindStringSubmatch(text)
	shape := patterns.shape.FindStringSubmatch(text)
	if descr == nil || order == nil || shape == nil {
		return npyHeader{}, fmt.Errorf("the .npy header is damaged: %q", brief(strings.TrimSpace(text)))
	}
	t, err := parseDescr(descr[1])
	if err != nil {
		return npyHeader{}, err
	}
	header := npyHeader{hostvalue.Layout{Type: t}, strings.HasPrefix(descr[1], ">"), order[1] == "True"}
	for _, word := range splitElements(shape[1]) {
		dim, err := strconv.Atoi(strings.TrimSuffix(word, "L")) // Python 2 marked long integers.
		if err != nil {
			return npyHeader{}, fmt.Errorf("the .npy header has a damaged shape: (%s)", brief(shape[1]))
		}
		header.Shape = append(header.Shape, dim)
	}
	_, err = element.ByteSize(t, header.Shape)
	return header, err
}

// npyTypes maps NumPy's type codes to element types.
var npyTypes = [...]struct {
	code string
	t    element.Type
}{
	{"b1", element.Bool}, {"f2", element.F16}, {"f4", element.F32}, {"f8", element.F64},
	{"i1", si | 8}, {"i2", si | 16}, {"i4", si | 32}, {"i8", si | 64},
	{"u1", element.U8}, {"u2", element.U16}, {"u4", element.U32}, {"u8", element.U64},
	{"c8", element.C64}, {"c16", element.C128},
	{"f1", element.F8E5M2}, // What ml_dtypes writes for float8_e5m2. Its other types are written as void.
}

const si = element.Type(element.Signed) << 24

func parseDescr(descr string) (element.Type, error) {
	code := strings.TrimLeft(descr, "<>|=")
	for _, known := range npyTypes {
		if code == known.code {
			return known.t, nil
		}
	}
	if digits, ok := strings.CutPrefix(code, "V"); ok {
		if size, err := strconv.Atoi(digits); err == nil && size > 0 && size <= 16 {
			return element.Make(element.Opaque, 8*size), nil
		}
	}
	if descr == "" {
		return 0, errors.New("the array holds records with named fields; save one field as a plain array")
	}
	return 0, fmt.Errorf("the array's dtype %q is not a tensor's; convert it with astype before saving", brief(descr))
}

// isWidenedInNpy reports whether t is an integer that NumPy holds only as a wider one, as it does i4 and i24.
func isWidenedInNpy(t element.Type) bool {
	return hostvalue.IsPacked(t) || element.IsPadded(t) && hostvalue.IsWhole(t)
}

// writeNpy writes an array that numpy.load reads. Integers of odd widths are widened, and bf16 and f8 are void.
func writeNpy(w io.Writer, v hostvalue.Value) error {
	t := v.Type
	data := v.Data
	if isWidenedInNpy(t) {
		data = hostvalue.Widen(data, t, v.Count())
		t = hostvalue.Carrier(t)
	}
	var dims []string
	for _, dim := range v.Shape {
		dims = append(dims, strconv.Itoa(dim))
	}
	shape := strings.Join(dims, ", ")
	if len(dims) == 1 {
		shape += ","
	}
	text := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", descrOf(t), shape)
	unpadded := len(npyMagic) + 4 + len(text) + 1 // With the version, the length and a newline.
	text += strings.Repeat(" ", -unpadded&(npyAlignment-1)) + "\n"
	header := binary.LittleEndian.AppendUint16([]byte(npyMagic+"\x01\x00"), uint16(len(text)))
	if _, err := w.Write(append(header, text...)); err != nil {
		return err
	}
	_, err := w.Write(data[:v.Count()*hostvalue.CellSize(t)])
	return err
}

func descrOf(t element.Type) string {
	if element.KindOf(t) == element.Signless {
		t = element.Make(element.Signed, t.Bits())
	}
	order := "<"
	code := "V" + strconv.Itoa(hostvalue.CellSize(t))
	if t.Bits() == 8 {
		order = "|"
	}
	for _, known := range npyTypes {
		if known.t == t && t != element.F8E5M2 { // NumPy itself cannot load f1.
			code = known.code
		}
	}
	return order + code
}

// readArray reads the elements that follow header h into data, as row-major little-endian elements of type to.
// A change of type must keep every value, unless the header's type is void or differs only in name.
func readArray(r io.Reader, h npyHeader, to element.Type, data []byte, converting bool) error {
	if !converting && !h.bigEndian && !h.fortranOrder && !hostvalue.IsPacked(to) {
		return readAll(r, data, 0, len(data))
	}
	clear(data)
	size := hostvalue.CellSize(h.Type)
	total := h.Count() * hostvalue.CellSize(h.Type)
	chunk := make([]byte, 4096*size)
	place := newOdometer(h)
	for done := 0; done < total; done += len(chunk) {
		chunk = chunk[:min(len(chunk), total-done)]
		if err := readAll(r, chunk, done, total); err != nil {
			return err
		}
		for value := range slices.Chunk(chunk, size) {
			if h.bigEndian {
				swapBytes(value, h.Type)
			}
			if !converting {
				hostvalue.SetCell(data, to, place.next(), value)
				continue
			}
			at := place.next()
			raw, exact := hostvalue.Convert(hostvalue.Load(value, h.Type.Bits(), 0), h.Type, to)
			if !exact {
				return fmt.Errorf("the file holds %s, and its element %s is %s, which %s cannot hold exactly; save the array as %s",
					h.Layout, hostvalue.FormatIndex(h.Shape, at), hostvalue.FormatExactly(value, h.Type, 0), to, to)
			}
			hostvalue.Store(data, to.StorageBits(), at, raw)
		}
	}
	return nil
}

// readAll fills part, which starts done bytes into data of the given total size.
func readAll(r io.Reader, part []byte, done, total int) error {
	n, err := io.ReadFull(r, part)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the file is cut short: it has %d of the %d bytes of data", done+n, total)
	}
	return err
}

func swapBytes(value []byte, t element.Type) {
	if element.KindOf(t) == element.Complex {
		slices.Reverse(value[:len(value)/2])
		value = value[len(value)/2:]
	}
	slices.Reverse(value)
}

// odometer gives the row-major position of each element in the order that a file stores them.
type odometer struct {
	dims, strides, index []int // The fastest dimension first.
	position             int
}

func newOdometer(h npyHeader) *odometer {
	if !h.fortranOrder {
		return &odometer{dims: []int{h.Count()}, strides: []int{1}, index: []int{0}}
	}
	o := &odometer{dims: h.Shape, strides: make([]int, len(h.Shape)), index: make([]int, len(h.Shape))}
	stride := 1
	for axis, dim := range slices.Backward(h.Shape) {
		o.strides[axis] = stride
		stride *= dim
	}
	return o
}

func (o *odometer) next() int {
	current := o.position
	for axis, dim := range o.dims {
		o.position += o.strides[axis]
		o.index[axis]++
		if o.index[axis] < dim {
			break
		}
		o.position -= dim * o.strides[axis]
		o.index[axis] = 0
	}
	return current
}
