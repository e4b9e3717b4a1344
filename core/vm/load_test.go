package vm_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core/vm"
	bc "github.com/ireerun/ireerun/internal/bytecode"
	bt "github.com/ireerun/ireerun/internal/bytecode/bytecodetest"
	"github.com/ireerun/ireerun/internal/status"
)

func TestOtherFilesAreNamed(t *testing.T) {
	module := read(t, newest)
	for want, file := range map[string]string{
		"the file is empty": "",
		"MLIR text":         string(read(t, "testdata/behaviour.mlir")),
		"MLIR bytecode":     "ML\xefR\x0dMLIR22.0.0git\x00",
		"ireerun compile":   "\x08\x0a\x12\x07pytorch\x1a\x05",
		"parameter file":    "IRPA\x00\x00\x00\x00\x58\x00\x00\x00\x00",
		"Git LFS":           "version https://git-lfs.github.com/spec/v1\n",
		"truncated":         string(module[:len(module)/4]),
		"needs at least":    string(module[:len(module)-4000]),
	} {
		_, err := load([]byte(file))
		wantError(t, err, status.InvalidArgument, want)
	}
}

func TestOtherVersionsNameTheCompilers(t *testing.T) {
	for version, want := range map[uint32]string{14 << 16: "too old", 18 << 16: "too new", 17<<16 | 1: "too new"} {
		_, err := load(bt.Module{Version: version}.File())
		wantError(t, err, status.Incompatible, want, "3.1 to 3.14")
	}
	_, err := load(bt.Module{Functions: []bt.Function{{Name: "f", Code: bt.Code{byte(bc.Block), 0xE1, 0xFF}}}}.File())
	wantError(t, err, status.Incompatible, "unknown opcode 0xe1ff", "3.1 to 3.14")
}

func TestVerifier(t *testing.T) {
	imports := []bc.Import{{Name: "host.sum", Signature: bc.Signature{Args: "iCiID", Results: "I"}}}
	for _, c := range []struct {
		want   string
		op     bc.Op
		fields []any
	}{
		{"register 8192 is out of range", bc.NotI32, []any{0, 8192}},
		{"register 128 is out of range", bc.ConstRefZero, []any{bt.Ref | 128}},
		{"misaligned", bc.NotI64, []any{1, 0}},
		{"wrong bank", bc.NotI32, []any{bt.Ref, 0}},
		{"wrong bank", bc.Branch, []any{bt.Edge{Moves: []int{bt.Ref, 0}}}},
		{"global offset 1 is out of range", bc.GlobalLoadI64, []any{uint32(1), 0}},
		{"ref global 0 is out of range", bc.GlobalLoadRef, []any{uint32(0), uint32(0), bt.Ref}},
		{"constant 0 is out of range", bc.ConstRefRodata, []any{uint32(0), bt.Ref}},
		{"type 0 is out of range", bc.ListAlloc, []any{uint32(0), 0, bt.Ref}},
		{"import 1 is out of range", bc.ImportResolved, []any{uint32(bt.Import | 1), 0}},
		{"callee 0x1 is out of range", bc.Call, []any{uint32(1), bt.List{}, bt.List{}}},
		{"1 values where the signature has 0", bc.Call, []any{uint32(0), bt.List{0}, bt.List{}}},
		{"does not match", bc.CallVariadic, []any{uint32(bt.Import), bt.List{0xFFFF, 2}, bt.List{0, 0, 0}, bt.List{0}}},
		{"outside any block", bc.Return, []any{bt.List{}}},
		{"no terminator", bc.Block, nil},
		{"past the function's end", bc.ConstI64, nil},
	} {
		var code bt.Code
		code.Block()
		code.Op(c.op, c.fields...)
		code.Op(bc.Return, bt.List{})
		_, err := load(bt.Module{GlobalBytes: 8, Imports: imports, Functions: []bt.Function{{Name: "f", Code: code}}}.File())
		wantError(t, err, status.InvalidArgument, `damaged: in "f"`, c.want)
	}
	var code bt.Code
	code.Block()
	code.Op(bc.Branch, bt.Edge{Target: 1})
	_, err := load(bt.Module{Functions: []bt.Function{{Name: "f", Code: code}}}.File())
	wantError(t, err, status.InvalidArgument, "target 0x1 is not a block")
	_, err = load(bt.Module{GlobalBytes: -1}.File())
	wantError(t, err, status.ResourceExhausted, "bytes of globals")
}

type countingReader struct {
	io.ReaderAt
	read int
}

func (r *countingReader) ReadAt(p []byte, offset int64) (int, error) {
	r.read += len(p)
	return r.ReaderAt.ReadAt(p, offset)
}

func TestConstantsKnowTheirOriginAndLoadLate(t *testing.T) {
	file := read(t, newest)
	reader := &countingReader{ReaderAt: bytes.NewReader(file)}
	module, err := vm.Load(reader, int64(len(file)))
	if err != nil || len(module.Rodata()) != 2 {
		t.Fatal(err)
	}
	before := reader.read
	for _, constant := range slices.Repeat(module.Rodata(), 2) {
		data, err := constant.Bytes()
		owner, offset, ok := constant.Origin()
		if !ok || owner != module {
			t.Fatal("a constant does not know its module")
		}
		if err != nil || !bytes.Equal(data, file[offset:][:constant.Len()]) {
			t.Errorf("the constant at %d is wrong: %v", offset, err)
		}
	}
	if late := reader.read - before; late != 8192 {
		t.Errorf("%d bytes were read late, want the large constant once", late)
	}
	module, _ = vm.Load(reader, int64(len(file)))
	reader.ReaderAt = bytes.NewReader(nil)
	_, err = module.Rodata()[1].Bytes()
	wantError(t, err, status.DataLoss, "shrunk")
}

func TestLinkListsEveryProblem(t *testing.T) {
	host := &vm.NativeModule{Name: "host", Functions: []vm.Native{
		{Name: "sum", Signature: "0iCID_I", Func: sum}, {Name: "torch", Signature: "0r_i", Func: sum},
	}}
	module := mustLoad(t, read(t, newest))
	_, err := vm.Link(module, host)
	wantError(t, err, status.Incompatible, "version skew",
		"host.sum is imported as (i32, [i32, i64]...) -> i64, but provided as (i32, [i64]...) -> i64",
		"host.touch (ref) -> i32 is missing; the nearest name is host.torch")
	_, err = vm.Link(module, &vm.NativeModule{Name: "hosts"})
	wantError(t, err, status.NotFound, `needs the module "host"`, `did you mean "hosts"`)
	_, err = vm.Link(mustLoad(t, bt.Module{Types: []string{"!acme.widget"}}.File()))
	wantError(t, err, status.NotFound, "!acme.widget")
}

func TestModulesImportFromModules(t *testing.T) {
	library := start(t, read(t, newest))
	var code bt.Code
	code.Block()
	code.Op(bc.Call, uint32(bt.Import), bt.List{0}, bt.List{0})
	code.Op(bc.Return, bt.List{0})
	m := start(t, bt.Module{
		Imports:   []bc.Import{{Name: "behaviour.accumulate", Signature: bc.Signature{Args: "I", Results: "I"}}},
		Functions: []bt.Function{{Name: "main", Signature: "0I_I", Code: code}},
	}.File(), library.Instance)
	_, _ = library.call("accumulate", int64(1<<35))
	if got, err := m.call("main", int64(1)); err != nil || got[0].Bits != 1<<35 || !m.thread.StoredGlobal {
		t.Errorf("got %v, %v", got, err)
	}
}

func describe(all []vm.Known) (text string) {
	for _, known := range all {
		switch {
		case known.Constant:
			text += fmt.Sprint(" ", known.Bits)
		case known.Rodata != nil:
			data, _ := known.Rodata.Bytes()
			text += fmt.Sprintf(" %q", data)
		case known.Argument >= 0:
			text += fmt.Sprint(" arg", known.Argument)
		case known.Call >= 0:
			text += fmt.Sprint(" call", known.Call)
		default:
			text += " ?"
		}
	}
	return text
}

func TestWhatIsKnownWithoutRunning(t *testing.T) {
	forEachVersion(t, func(t *testing.T, m *machine) {
		for name, want := range map[string]string{
			"variadic": "host.sum 3 0; host.sum 3 2 arg0 arg1 3 call0; -> call1",
			"mixed":    "-> arg3 arg2 arg1 arg0",
			"outer":    "host.touch ?; -> ?",
			"triangle": "-> ?",
		} {
			f := m.Module().Export(name)
			got := ""
			for _, call := range m.Module().ImportCalls(f) {
				got += call.Import + describe(call.Args) + "; "
			}
			got += "->" + describe(m.Module().Returns(f))
			if got != want {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
	})
	queriesDevice := func(call vm.ImportCall) bool {
		return call.Import == "hal.device.query.i64" && strings.HasSuffix(describe(call.Args), `"hal.device.id" "local*"`)
	}
	calls := mustLoad(t, read(t, cases+"double4.vmfb")).ImportCalls(nil)
	if !slices.ContainsFunc(calls, queriesDevice) {
		t.Error("the device query was not found")
	}
}

func TestDisassemble(t *testing.T) {
	var text strings.Builder
	if err := mustLoad(t, read(t, withSourceMaps)).Disassemble(&text); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`vm.import optional @host.absent cconv "0v_i"`, "vm.func @triangle(%i0:1: i64) -> (i64) {", "vm.call @rotate(",
		".refs[0] : !vm.buffer", `"the host said no"`, "{ default: ^bb1(",
	} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("%q is not in:\n%s", want, &text)
		}
	}
}

// FuzzModule loads, examines and runs whatever it is given. The VM turns a panic into an error, so it looks for those.
func FuzzModule(f *testing.F) {
	seeds := []string{newest, "testdata/behaviour-3.1.vmfb", cases + "vm_recursion.vmfb", cases + "div_zero_vm.vmfb"}
	for _, path := range seeds {
		f.Add(read(f, path))
	}
	f.Fuzz(exercise)
}

// FuzzFunction spends its effort on the bytecode of one function.
func FuzzFunction(f *testing.F) {
	for op := range bc.OpCount {
		var code bt.Code
		var fields []any
		for _, letter := range strings.ReplaceAll(op.Layout(), ">", "") {
			fields = append(fields, simplestField(letter))
		}
		code.Block()
		code.Op(bc.BufferAlloc, 0, 0, bt.Ref|1)
		code.Op(op, fields...)
		code.Op(bc.Return, bt.List{bt.Ref})
		f.Add([]byte(code))
	}
	f.Fuzz(func(t *testing.T, code []byte) {
		exercise(t, bt.Module{
			Types: []string{"!vm.opaque", "i8", "f64", "!vm.buffer", "!vm.list<?>"}, GlobalBytes: 16, GlobalRefs: 2,
			Functions: []bt.Function{{Name: "main", Signature: "0iIrr_r", Code: code}},
		}.File())
	})
}

// simplestField returns a field for a letter of an operation's layout.
func simplestField(letter rune) any {
	switch letter {
	case 'r':
		return bt.Ref
	case 'K':
		return uint64(1)
	case 'k', 'g', 'G', 'n', 'd', 'm', 't':
		return uint32(0)
	case 's':
		return "text"
	case 'e':
		return bt.Edge{}
	case 'l', 'a':
		return bt.List{}
	}
	return 0
}

func exercise(t *testing.T, file []byte) {
	module, err := load(file)
	if err != nil {
		return
	}
	_ = module.Disassemble(io.Discard)
	module.WritesGlobals()
	module.ImportCalls(nil)
	nothing := func(*vm.Thread, []vm.Value, []vm.Value) error { return nil }
	instance, err := vm.Link(module, &vm.NativeModule{Name: "host", Functions: []vm.Native{
		{Name: "sum", Signature: "0iCiID_I", Func: sum}, {Name: "touch", Signature: "0r_i", Func: nothing},
	}})
	if err != nil {
		return
	}
	defer instance.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
	defer cancel()
	for _, export := range module.Exports() {
		letters, _, _ := strings.Cut(strings.ReplaceAll(export.Signature()[1:], "v", ""), "_")
		args := make([]vm.Value, len(letters))
		for i := range args {
			args[i].Bits = uint64(i)
			if i%2 == 0 {
				list := vm.NewList()
				list.Append(vm.Value{}, 'I')
				args[i].Ref = list
			} else {
				args[i].Ref = vm.NewBuffer(make([]byte, 32), true)
			}
		}
		err := instance.Call(&vm.Thread{Context: ctx}, export, args, make([]vm.Value, len(module.Returns(export))))
		panicked := errors.Is(err, status.Internal) && strings.HasPrefix(err.Error(), "panic: ")
		if panicked || strings.Contains(fmt.Sprint(err), "is not implemented") {
			t.Fatal(err)
		}
	}
}
