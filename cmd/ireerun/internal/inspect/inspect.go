// Package inspect describes a module from its file alone, without running any of it.
package inspect

import (
	"encoding/binary"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/paramfile"
	"github.com/ireerun/ireerun/internal/signature"
)

// Report is what a module offers and needs.
type Report struct {
	Name            string     `json:"name"`
	BytecodeVersion string     `json:"bytecode_version"`
	Compilers       Compilers  `json:"compilers"`
	Stateful        bool       `json:"stateful"`
	Functions       []Function `json:"functions"`
	// Imports are the modules that this one calls.
	Imports []string `json:"imports"`
	// Devices has a pattern for each device that the module looks for, such as local* or hip.
	Devices     []string     `json:"devices"`
	Executables []Executable `json:"executables"`
	Dispatches  []string     `json:"dispatches"`
	Parameters  []Parameter  `json:"parameters"`
}

// Function is an export.
type Function struct {
	Name       string            `json:"name"`
	Signature  string            `json:"signature"`
	Async      bool              `json:"async"`
	Inputs     []Value           `json:"inputs"`
	Outputs    []Value           `json:"outputs"`
	Attributes map[string]string `json:"attributes,omitempty"`
	// Bounds has a line of text for each input that has any.
	Bounds []string `json:"-"`
}

// Value is an argument or a result. Shape is null if it is not known, and has -1 for a dynamic dimension.
type Value struct {
	Name  string `json:"name"`
	Kind  string `json:"kind"`
	Type  string `json:"type,omitempty"`
	Shape []int  `json:"shape"`
	// The rest is from the model's interface. Min and Max bound the elements.
	Sign string                `json:"sign,omitempty"`
	Dims []signature.Dimension `json:"dims,omitempty"`
	Min  *int64                `json:"min,omitempty"`
	Max  *int64                `json:"max,omitempty"`
}

// Executable is compiled kernels.
type Executable struct {
	Format string `json:"format"`
	Bytes  int64  `json:"bytes"`
}

// Parameter is a weight that comes from a separate file. Bytes is how far the module reaches into it, or 0 if not known.
type Parameter struct {
	Scope string `json:"scope"`
	Key   string `json:"key"`
	Bytes uint64 `json:"bytes"`
}

// Describe reports on a module.
func Describe(module *vm.Module) (*Report, error) {
	major, minor := module.BytecodeVersion()
	d := describer{
		known: map[[2]string]int{},
		Report: &Report{
			Name:            module.Name(),
			BytecodeVersion: fmt.Sprintf("%d.%d", major, minor),
			Compilers:       compilersOf(module),
			Stateful:        module.WritesGlobals(),
			Functions:       []Function{},
			Imports:         []string{},
			Devices:         []string{},
			Executables:     []Executable{},
			Dispatches:      []string{},
			Parameters:      []Parameter{},
		},
	}
	for _, export := range module.Exports() {
		if name := export.Name(); name != "__init" && name != "__deinit" {
			s, err := signature.WithInterface(export)
			if err != nil {
				return nil, err
			}
			d.Functions = append(d.Functions, Function{
				Name:       name,
				Signature:  s.String(),
				Async:      s.Async,
				Inputs:     values(s.Inputs),
				Outputs:    values(s.Outputs),
				Attributes: export.Attributes(),
				Bounds:     describeBounds(s.Inputs),
			})
		}
	}
	for _, imported := range module.Imports() {
		name, _, _ := strings.Cut(imported.Name, ".")
		d.Imports = append(d.Imports, name)
	}
	for _, call := range module.ImportCalls(nil) {
		d.examine(call)
	}
	if len(d.Dispatches) == 0 {
		d.findDispatchNames()
	}
	slices.Sort(d.Imports)
	d.sortDispatches()
	d.Imports = slices.Compact(d.Imports)
	return d.Report, d.err
}

// AddDispatches adds names that a load has shown. The file of a module from before 3.12 does not show them all.
func (r *Report) AddDispatches(names iter.Seq[string]) {
	r.Dispatches = slices.AppendSeq(r.Dispatches, names)
	r.sortDispatches()
}

func (r *Report) sortDispatches() {
	slices.SortFunc(r.Dispatches, byNumber)
	r.Dispatches = slices.Compact(r.Dispatches)
}

func values(params []signature.Param) []Value {
	list := make([]Value, len(params))
	for i, p := range params {
		list[i] = Value{Name: p.Name, Kind: string(p.Kind), Sign: p.SignName(), Dims: p.Dims, Min: p.Min, Max: p.Max}
		if p.Type != element.Type(0) {
			list[i].Type = p.Type.String()
		}
		if p.Ranked {
			list[i].Shape = append([]int{}, p.Shape...)
		}
	}
	return list
}

func describeBounds(inputs []signature.Param) []string {
	var lines []string
	for _, p := range inputs {
		var limits []string
		if text := p.Bounds.String(); text != "" {
			limits = append(limits, "values "+text)
		}
		for axis, dim := range p.Dims {
			if text := fmt.Sprint(dim.Bounds); text != "" {
				limits = append(limits, p.AxisName(axis)+" "+text)
			}
		}
		if len(limits) > 0 {
			lines = append(lines, p.Name+": "+strings.Join(limits, "; "))
		}
	}
	return lines
}

// byNumber puts dispatch_2 before dispatch_10.
func byNumber(a, b string) int {
	pad := func(name string) string {
		after := strings.TrimLeftFunc(name, func(r rune) bool { return !unicode.IsDigit(r) })
		digits := len(after) - len(strings.TrimLeftFunc(after, unicode.IsDigit))
		return fmt.Sprintf("%s %02d%s", name[:len(name)-len(after)], digits, after)
	}
	return strings.Compare(pad(a), pad(b))
}

type describer struct {
	*Report
	code  []*vm.Buffer      // The content of each of the Executables.
	known map[[2]string]int // The index in Parameters of each scope and key.
	err   error
}

// examine learns what it can from the constants that a call passes.
func (d *describer) examine(call vm.ImportCall) {
	var constants []*vm.Buffer
	for _, arg := range call.Args {
		if arg.Rodata != nil {
			constants = append(constants, arg.Rodata)
		}
	}
	switch call.Import {
	case "hal.device.query.i64":
		if len(constants) == 2 {
			category, key := constants[0], constants[1]
			if string(d.read(category)) == "hal.device.id" {
				d.Devices = append(d.Devices, string(d.read(key)))
			}
		}
	case "hal.executable.create", "hal_loader.executable.load":
		if len(constants) >= 2 {
			format, code := constants[0], constants[1]
			if !slices.Contains(d.code, code) {
				d.code = append(d.code, code)
				d.Executables = append(d.Executables, Executable{string(d.read(format)), code.Len()})
			}
		}
	case "hal.executable.lookup.function", "hal_loader.executable.lookup.function":
		if len(constants) == 1 {
			d.Dispatches = append(d.Dispatches, string(d.read(constants[0])))
		}
	case "io_parameters.load", "io_parameters.gather", "io_parameters.scatter":
		if n := len(call.Args); n >= 8 {
			scope := call.Args[4]
			if call.Import == "io_parameters.scatter" { // Its buffer comes before its scope.
				scope = call.Args[5]
			}
			table, keys, spans := call.Args[n-3], call.Args[n-2], call.Args[n-1]
			d.addParameters(string(d.read(scope.Rodata)), d.read(table.Rodata), d.read(keys.Rodata), d.read(spans.Rodata))
		}
	}
}

func (d *describer) read(constant *vm.Buffer) []byte {
	if constant == nil || d.err != nil {
		return nil
	}
	var data []byte
	data, d.err = constant.Bytes()
	return data
}

// addParameters reads a table of keys, and one of (u64 offset, u64, u64 length) if it is constant.
func (d *describer) addParameters(scope string, table, keys, spans []byte) {
	const spanSize = 24
	for i, key := range paramfile.KeysIn(table, keys) {
		if key == nil || len(key) > longestName {
			continue
		}
		name := [2]string{scope, string(key)}
		if _, ok := d.known[name]; !ok {
			d.known[name] = len(d.Parameters)
			d.Parameters = append(d.Parameters, Parameter{Scope: scope, Key: name[1]})
		}
		if len(spans) >= (i+1)*spanSize {
			p := &d.Parameters[d.known[name]]
			span := spans[i*spanSize:]
			p.Bytes = max(p.Bytes, binary.LittleEndian.Uint64(span)+binary.LittleEndian.Uint64(span[16:]))
		}
	}
}

const longestName = 1024

// findDispatchNames serves modules from before 3.12, which dispatch by number.
// Their executables, of whatever format, still hold the names that the compiler made up, as C strings.
func (d *describer) findDispatchNames() {
	generated := regexp.MustCompile(`([A-Za-z_][\w$]*_dispatch_\d+(?:_\w+)?)\x00`)
	for _, code := range d.code {
		var names []string
		for _, match := range generated.FindAllSubmatch(d.read(code), -1) {
			names = append(names, string(match[1]))
		}
		slices.Sort(names)
		names = slices.Compact(names)
		for i, name := range names {
			// An executable with one dispatch is itself named by the start of that one's name.
			next, _ := slices.BinarySearch(names[i:], name+"_")
			namesExecutable := i+next < len(names) && strings.HasPrefix(names[i+next], name+"_")
			if !namesExecutable {
				d.Dispatches = append(d.Dispatches, name)
			}
		}
	}
}
