package config

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ireerun/ireerun/core"
)

// interfaceKeys are the keys under [models.NAME] that fill [Model.Interface].
func interfaceKeys() schema {
	inputs := func(i *core.Interface) *map[string]core.Declaration { return &i.Inputs }
	outputs := func(i *core.Interface) *map[string]core.Declaration { return &i.Outputs }
	dims := func(i *core.Interface) *map[string]core.Bounds { return &i.Dims }
	name := func(d *core.Declaration) *string { return &d.Name }
	sign := func(d *core.Declaration) *string { return &d.Sign }
	dimNames := func(d *core.Declaration) *[]string { return &d.Dims }
	return schema{
		interfaceKey("inputs.*.name", inputs, readText, name),
		interfaceKey("inputs.*.sign", inputs, readSign, sign),
		interfaceKey("inputs.*.dims", inputs, each(readText), dimNames).many(),
		interfaceKey("inputs.*.min", inputs, readBound, func(d *core.Declaration) **int64 { return &d.Min }),
		interfaceKey("inputs.*.max", inputs, readBound, func(d *core.Declaration) **int64 { return &d.Max }),
		interfaceKey("outputs.*.name", outputs, readText, name),
		interfaceKey("outputs.*.sign", outputs, readSign, sign),
		interfaceKey("outputs.*.dims", outputs, each(readText), dimNames).many(),
		interfaceKey("dims.*.min", dims, readBound, func(b *core.Bounds) **int64 { return &b.Min }),
		interfaceKey("dims.*.max", dims, readBound, func(b *core.Bounds) **int64 { return &b.Max }),
	}
}

// interfaceKey describes a key that fills one field of a table such as [models.NAME.inputs.KEY].
func interfaceKey[Table, T any](pattern string, of func(*core.Interface) *map[string]Table, read reader[T], field func(*Table) *T) key {
	models := func(s *Settings) map[string]Model { return s.Models }
	return update("models.*."+pattern, models, func(m *Model, e entry) (err error) {
		tables := of(&m.Interface)
		if *tables == nil {
			*tables = map[string]Table{}
		}
		table := (*tables)[e.Path[3]]
		*field(&table), err = read(e)
		(*tables)[e.Path[3]] = table
		return err
	})
}

func readSign(e entry) (string, error) { return readChoice(e, "signed", "unsigned") }

func readBound(e entry) (*int64, error) {
	bound, err := strconv.ParseInt(strings.TrimSpace(e.String()), 10, 64)
	if err != nil {
		return nil, fmt.Errorf("%q is not a whole number of at most 64 bits", e)
	}
	return &bound, nil
}
