package signature

import (
	"strconv"
	"strings"

	"github.com/ireerun/ireerun/internal/element"
)

// readDeclaration takes what it can from text such as
//
//	sync func @main(%x: tensor<?x3xf32>, %out: !hal.buffer {iree.abi.output = 0 : index}) -> (%y: tensor<2xf32>)
func (s *Signature) readDeclaration(text string) {
	open := strings.Index(text, "(")
	if open < 0 {
		return
	}
	inputs, rest := splitList(text[open+1:])
	describe(s.Inputs, inputs)
	if _, rest, ok := strings.Cut(rest, "("); ok {
		outputs, _ := splitList(rest)
		describe(s.Outputs, outputs)
	}
}

// splitList returns the items up to the closing parenthesis, and what follows that.
func splitList(text string) (items []string, rest string) {
	var depth, start int
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '-' && strings.HasPrefix(text[i:], "->"):
			i++
		case depth == 0 && (c == ',' || c == ')'):
			if item := strings.TrimSpace(text[start:i]); item != "" {
				items = append(items, item)
			}
			start = i + 1
			if c == ')' {
				return items, text[start:]
			}
		case strings.IndexByte("(<[{", c) >= 0:
			depth++
		case strings.IndexByte(")>]}", c) >= 0:
			depth--
		}
	}
	return nil, ""
}

func describe(params []Param, items []string) {
	if len(items) != len(params) {
		return
	}
	for i, item := range items {
		p := &params[i]
		name, kind, ok := strings.Cut(item, ": ")
		if !ok {
			continue
		}
		p.Name = strings.TrimPrefix(name, "%")
		switch {
		case p.Kind == Scalar:
		case strings.HasPrefix(kind, "tensor<"):
			p.Kind = Tensor
			p.Type, p.Shape, p.Ranked = parseTensor(kind[len("tensor<"):])
			tensor, _, _ := strings.Cut(kind, ">") // Attributes may follow, with tensor types of their own.
			p.Packed = strings.HasSuffix(tensor, "#iree_encoding.packed_storage")
		case strings.HasPrefix(kind, "!hal.buffer_view"):
			p.Kind = Tensor
		case strings.HasPrefix(kind, "!hal.buffer"):
			p.Kind = Buffer
		case strings.HasPrefix(kind, "!util.buffer") || strings.HasPrefix(kind, "!vm.buffer"):
			p.Kind = Bytes
		case strings.HasPrefix(kind, "!hal.fence"):
			p.Kind = Fence
		case strings.HasPrefix(kind, "!util.list") || strings.HasPrefix(kind, "!vm.list"):
			p.Kind = List
		}
	}
}

func parseTensor(text string) (t element.Type, shape []int, ok bool) {
	shape = []int{}
	for {
		field, rest, _ := strings.Cut(text, "x")
		dim, err := strconv.Atoi(field)
		if field == "?" {
			dim = element.Dynamic
		} else if err != nil || dim < 0 {
			break
		}
		shape = append(shape, dim)
		text = rest
	}
	name := text[:max(strings.IndexAny(text, ",>"), 0)]
	switch name {
	case "complex<f32":
		return element.C64, shape, true
	case "complex<f64":
		return element.C128, shape, true
	}
	t, ok = element.Parse(name)
	if !ok {
		return 0, nil, false
	}
	return t, shape, true
}
