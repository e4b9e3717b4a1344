package vm_test

import (
	"bytes"
	"errors"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	newest         = "testdata/behaviour-3.14.vmfb"
	withSourceMaps = "testdata/behaviour-3.10.vmfb"
	cases          = "../../testdata/cases/"
)

func read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func load(file []byte) (*vm.Module, error) { return vm.Load(bytes.NewReader(file), int64(len(file))) }

func mustLoad(t testing.TB, file []byte) *vm.Module {
	t.Helper()
	module, err := load(file)
	if err != nil {
		t.Fatal(err)
	}
	return module
}

// machine is an instance with a thread. Its host.touch calls touch.
type machine struct {
	*vm.Instance
	thread vm.Thread
	touch  func(t *vm.Thread, results []vm.Value) error
}

func sum(_ *vm.Thread, args, results []vm.Value) error {
	results[0].Bits = 1000 * args[1].Bits
	for terms := args[2:]; len(terms) > 0; terms = terms[2:] {
		results[0].Bits += args[0].Bits * (terms[0].Bits + terms[1].Bits)
	}
	return nil
}

func start(t testing.TB, file []byte, libraries ...vm.Library) *machine {
	t.Helper()
	m := &machine{touch: func(*vm.Thread, []vm.Value) error { return nil }}
	touch := func(t *vm.Thread, _, results []vm.Value) error { return m.touch(t, results) }
	host := &vm.NativeModule{Name: "host", Functions: []vm.Native{
		{Name: "sum", Signature: "0i_I", Func: sum},
		{Name: "sum", Signature: "0iCiID_I", Func: sum},
		{Name: "touch", Signature: "0r_i", Func: touch},
	}}
	var err error
	m.Instance, err = vm.Link(mustLoad(t, file), append(libraries, host)...)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// values converts Go numbers and refs. An int is an i32.
func values(items ...any) []vm.Value {
	all := make([]vm.Value, len(items))
	for i, item := range items {
		switch item := item.(type) {
		case int:
			all[i].Bits = uint64(uint32(item))
		case int64:
			all[i].Bits = uint64(item)
		case float32:
			all[i].Bits = uint64(math.Float32bits(item))
		case float64:
			all[i].Bits = math.Float64bits(item)
		case vm.Ref:
			all[i].Ref = item
		}
	}
	return all
}

func (m *machine) call(name string, args ...any) ([]vm.Value, error) {
	f := m.Module().Export(name)
	_, letters, _ := strings.Cut(f.Signature(), "_")
	results := make([]vm.Value, len(strings.Trim(letters, "v")))
	return results, m.Call(&m.thread, f, values(args...), results)
}

func wantError(t testing.TB, err error, code status.Code, texts ...string) {
	t.Helper()
	if !errors.Is(err, code) {
		t.Fatalf("got %v (%v), want %v", err, status.Of(err), code)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q is not in: %v", text, err)
		}
	}
}

// watched returns a buffer, and a function that drops the test's reference and wants that to be the last.
func watched(t *testing.T) (*vm.Buffer, func()) {
	releases := 0
	buffer := vm.WrapBuffer(make([]byte, 8), true, func() { releases++ })
	return buffer, func() {
		t.Helper()
		early := releases
		buffer.Release()
		if early != 0 || releases != 1 {
			t.Errorf("the buffer was freed %d times before its last release and %d times in all", early, releases)
		}
	}
}
