package protocol

import (
	"bytes"
	"fmt"
	"unsafe"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/budget"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/element"
)

const (
	// maxSkeleton bounds a request apart from its tensors' elements. Decoded, that is at most skeletonGrowth times larger.
	maxSkeleton    = 256 << 10
	skeletonGrowth = 64
	// inputDepth is the nesting of an input's fields, which are in an object in an array in an object.
	inputDepth = 3
	maxNesting = inputDepth + element.MaxRank
)

// outline cuts the inputs' data arrays out of a request, and leaves {"#":INDEX} for each. They are nearly all of its
// bytes, and encoding/json would be slow on them, take many times their memory, and refuse Python's NaN and Infinity.
func outline(text []byte) (skeleton []byte, arrays [][]byte, err error) {
	var key []byte
	depth := 0
	copied := 0
	cutFrom := -1
	for i := 0; i < len(text) && len(skeleton) <= maxSkeleton; i++ {
		switch text[i] {
		case '"':
			end := endOfString(text, i)
			key = text[i:end]
			i = end - 1
		case '[', '{':
			if depth == inputDepth && text[i] == '[' && string(key) == `"data"` {
				cutFrom = i
			}
			depth++
			if depth > maxNesting {
				return nil, nil, invalid("the JSON is nested more than %d deep", maxNesting)
			}
		case ']', '}':
			depth--
			if depth == inputDepth && cutFrom >= 0 {
				if len(skeleton)+cutFrom-copied > maxSkeleton {
					return nil, nil, skeletonTooLarge()
				}
				skeleton = fmt.Appendf(append(skeleton, text[copied:cutFrom]...), `{"#":%d}`, len(arrays))
				arrays = append(arrays, text[cutFrom:i+1])
				copied = i + 1
				cutFrom = -1
			}
			key = nil
		}
	}
	if cutFrom >= 0 {
		return nil, nil, invalid("the request is not valid JSON: it ends inside a data array")
	}
	rest := bytes.TrimSpace(text[copied:])
	if len(skeleton)+len(rest) > maxSkeleton {
		return nil, nil, skeletonTooLarge()
	}
	return append(skeleton, rest...), arrays, nil
}

func skeletonTooLarge() error {
	return outcome.TooLarge.Errorf("the request has more than %s of JSON apart from its inputs' data arrays; "+
		"binary data needs the header Inference-Header-Content-Length",
		budget.Size(maxSkeleton))
}

// endOfString returns the index after the string that starts at start, or the text's length if it is not closed.
func endOfString(text []byte, start int) int {
	for i := start + 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}

// withText returns the tensor whose elements are in a JSON array, which is flat or nested just as the shape is.
func (d declared) withText(text []byte, lease *budget.Lease) (core.Array, error) {
	r := arrayReader{declared: d, text: text}
	// A shape that the text is too short to fill gets no memory. Its values are only counted, for the error.
	if d.count <= len(text)/2 {
		if err := lease.Grow(int64(d.size())); err != nil {
			return core.Array{}, err
		}
		r.Data = make([]byte, d.size())
	}
	if err := r.array(0); err != nil {
		return core.Array{}, err
	}
	if r.values != d.count {
		return core.Array{}, d.wrongCount(r.values)
	}
	return r.Array, nil
}

type arrayReader struct {
	declared
	text       []byte
	at, values int
	nested     bool
}

// peek skips white space, and returns the next byte, or 0 at the end.
func (r *arrayReader) peek() byte {
	for ; r.at < len(r.text); r.at++ {
		if c := r.text[r.at]; c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

// array reads from an opening bracket to its closing one.
func (r *arrayReader) array(depth int) error {
	r.at++
	if depth == 0 {
		r.nested = r.peek() == '['
	}
	length := 0
	for ; r.peek() != ']'; length++ {
		if length > 0 {
			if r.peek() != ',' {
				return invalid("the data is not valid JSON: a comma is missing after %d values", r.values)
			}
			r.at++
		}
		if err := r.item(depth + 1); err != nil {
			return err
		}
	}
	r.at++
	if r.nested && length != r.Shape[depth] {
		return r.wrongNesting()
	}
	return nil
}

func (r *arrayReader) item(depth int) error {
	wantArray := r.nested && depth < len(r.Shape)
	if wantArray != (r.peek() == '[') {
		return r.wrongNesting()
	}
	if wantArray {
		return r.array(depth)
	}
	word := r.word()
	bits, err := parseElement(r.Type, unsafe.String(unsafe.SliceData(word), len(word)))
	if err != nil {
		return invalid("value %d of the %s data, %.40q, %w", r.values, datatypeOf(r.Type), word, err)
	}
	if at := r.values * r.width(); at < len(r.Data) {
		store(r.Data[at:at+r.width()], bits)
	}
	r.values++
	return nil
}

// word returns the next value's text. It may be quoted, as NaN and large integers often are.
func (r *arrayReader) word() []byte {
	start := r.at
	if r.peek() == '"' {
		r.at = endOfString(r.text, start)
		return bytes.TrimSuffix(r.text[start+1:r.at], []byte{'"'})
	}
	for r.at < len(r.text) && r.text[r.at] > ' ' && r.text[r.at] != ',' && r.text[r.at] != ']' {
		r.at++
	}
	return r.text[start:r.at]
}

func (r *arrayReader) wrongNesting() error {
	return invalid("the data is neither flat nor nested as the shape %v is, near value %d", r.Shape, r.values)
}
