package protocol

import (
	"encoding/json"
	"io"
	"strconv"
)

// jsonChunk is how much text is gathered for one write. A tensor's JSON is many times its size, so it is never all held.
const jsonChunk = 32 << 10

// RawSize returns the number of bytes that follow the JSON, and whether any output is sent that way.
func (r *Response) RawSize() (size int, found bool) {
	for _, output := range r.Outputs {
		if output.Binary {
			size += len(output.Data)
			found = true
		}
	}
	return size, found
}

// WriteJSON writes the JSON part of a REST response, and returns its length.
func (r *Response) WriteJSON(w io.Writer) (int, error) {
	e := jsonWriter{w: w, text: make([]byte, 0, 512)}
	e.quoted(`{"model_name":`, r.Model)
	e.quoted(`,"model_version":`, r.Version)
	e.quoted(`,"id":`, r.ID)
	if r.StateID != 0 {
		e.number(`,"parameters":{"`+stateParameter+`":`, r.StateID)
		e.literal("}")
	}
	e.literal(`,"outputs":[`)
	for i, output := range r.Outputs {
		e.literal(comma(i))
		e.output(output)
	}
	e.literal("]}")
	e.flush()
	return e.written, e.err
}

// WriteRaw writes the part of a REST response that follows the JSON.
func (r *Response) WriteRaw(w io.Writer) error {
	for _, output := range r.Outputs {
		if output.Binary {
			if _, err := w.Write(output.Data); err != nil {
				return err
			}
		}
	}
	return nil
}

type jsonWriter struct {
	w       io.Writer
	text    []byte
	written int
	err     error
}

// comma returns what comes before the item of a list at index.
func comma(index int) string {
	if index == 0 {
		return ""
	}
	return ","
}

func (e *jsonWriter) literal(text string) { e.text = append(e.text, text...) }

func (e *jsonWriter) quoted(before, value string) {
	quoted, _ := json.Marshal(value) // A string always has a form in JSON.
	e.text = append(append(e.text, before...), quoted...)
}

func (e *jsonWriter) number(before string, value int64) {
	e.text = strconv.AppendInt(append(e.text, before...), value, 10)
}

func (e *jsonWriter) flush() {
	if e.err == nil {
		_, e.err = e.w.Write(e.text)
	}
	e.written += len(e.text)
	e.text = e.text[:0]
}

func (e *jsonWriter) output(t Tensor) {
	e.quoted(`{"name":`, t.Name)
	e.literal(`,"datatype":"` + datatypeOf(t.Type) + `","shape":[`)
	for i, dim := range t.Shape {
		e.number(comma(i), int64(dim))
	}
	if t.Binary {
		e.number(`],"parameters":{"binary_data_size":`, int64(len(t.Data)))
		e.literal("}}")
		return
	}
	e.literal(`],"data":[`)
	width := t.Type.Bits() / 8
	for at := 0; at < len(t.Data) && e.err == nil; at += width {
		e.literal(comma(at))
		e.text = appendElement(e.text, t.Type, load(t.Data[at:at+width]))
		if len(e.text) >= jsonChunk {
			e.flush()
		}
	}
	e.literal("]}")
}
