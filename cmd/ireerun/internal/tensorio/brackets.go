package tensorio

import (
	"errors"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/internal/element"
)

// fillShape returns a shape with its open dimensions filled in from text, which has count values. They stay open if the
// text does not tell. A lone open dimension can be told from the count, and several only from brackets for every dimension.
func fillShape(shape []int, text string, count int) ([]int, error) {
	open := slices.Index(shape, element.Dynamic)
	if open < 0 {
		return shape, nil
	}
	filled := slices.Clone(shape)
	if depth := strings.Count(text[:len(text)-len(strings.TrimLeft(text, "[ \t\r\n"))], "["); depth == len(shape) && depth > 1 {
		written, err := bracketShape(text, depth)
		if err != nil {
			return nil, err
		}
		for axis, size := range shape {
			if size == element.Dynamic {
				filled[axis] = written[axis]
			}
		}
		return filled, nil
	}
	filled[open] = 1
	if slices.Contains(filled, element.Dynamic) {
		return shape, nil
	}
	others, err := element.ByteSize(element.I8, filled)
	if err != nil || others == 0 || count%others != 0 {
		return shape, nil //nolint:nilerr // The caller words this.
	}
	filled[open] = count / others
	return filled, nil
}

// bracketShape returns the shape of nested lists, such as 2x1 for [[1],[2]].
func bracketShape(text string, rank int) ([]int, error) {
	uneven := errors.New("its brackets are not balanced, or its lists differ in length")
	shape := slices.Repeat([]int{element.Dynamic}, rank)
	var lengths []int // Those of the lists that are open.
	for _, word := range strings.Fields(strings.NewReplacer("[", " [ ", "]", " ] ", ",", " ", ";", " ").Replace(text)) {
		axis := len(lengths) - 1
		if word == "]" {
			if axis < 0 || shape[axis] != element.Dynamic && shape[axis] != lengths[axis] {
				return nil, uneven
			}
			shape[axis] = lengths[axis]
			lengths = lengths[:axis]
			continue
		}
		if isList := word == "["; isList == (len(lengths) == rank) {
			return nil, uneven
		}
		if axis >= 0 {
			lengths[axis]++
		}
		if word == "[" {
			lengths = append(lengths, 0)
		}
	}
	if len(lengths) > 0 {
		return nil, uneven
	}
	return shape, nil
}
