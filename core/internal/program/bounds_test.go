package program

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/quota"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/internal/supervisor"
	bc "github.com/ireerun/ireerun/internal/bytecode"
	bt "github.com/ireerun/ireerun/internal/bytecode/bytecodetest"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/internal/signature"
	"github.com/ireerun/ireerun/internal/status"
)

const smallQuota = 1 << 20

// newSet returns a set whose modules are not trusted, if sandboxed, although its driver runs in this process.
func newSet(t *testing.T, sandboxed bool, driver plugintest.Driver) *device.Set {
	t.Helper()
	discovery.Embed(driver)
	configs := []device.Config{{Driver: plugintest.Name, InProcess: true}}
	set, err := device.NewSet(configs, discovery.Search{}, supervisor.Output{Logger: hclog.NewNullLogger()})
	plugintest.Check(t, err)
	t.Cleanup(set.Close)
	_, err = set.Devices[0].Session(t.Context())
	plugintest.Check(t, err)
	set.Sandboxed = sandboxed
	return set
}

// writeWeights writes a file with the parameter "w", of size bytes.
func writeWeights(t *testing.T, path string, size int) string {
	t.Helper()
	header := fmt.Sprintf(`{"w":{"dtype":"U8","shape":[%d],"data_offsets":[0,%[1]d]}}`, size)
	header += strings.Repeat(" ", 120-len(header))
	plugintest.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	plugintest.Check(t, os.WriteFile(path, append(binary.LittleEndian.AppendUint64(nil, 120), header...), 0o600))
	plugintest.Check(t, os.Truncate(path, int64(128+size)))
	return path
}

// script writes calls of natives.
type script struct {
	bt.Writer
	device, zero, null int
}

func (s *script) begin() {
	s.zero = s.Const(0)
	s.null = s.Null()
	s.device = s.Call("hal.devices.get", "0i_r", s.zero)
}

func (s *script) buffer(size int) int {
	allocator := s.Call("hal.device.allocator", "0r_r", s.device)
	return s.Call("hal.allocator.allocate", "0rIiiI_r", allocator, s.zero, s.zero, s.zero, s.Const(size))
}

func (s *script) view(buffer, size int) int {
	n := s.Const(size)
	return s.Call("hal.buffer_view.create", "0rIIiiCID_r", buffer, s.zero, n, s.Const(int(element.I8)), s.Const(1), bt.Group{n})
}

func (s *script) fence() int { return s.Call("hal.fence.create", "0rI_r", s.device, s.zero) }

func (s *script) join(fences ...int) int {
	return s.Call("hal.fence.join", "0ICrD_r", s.zero, bt.Group(fences))
}

// wideFence returns a fence of count others, and one more.
func (s *script) wideFence(count int) int {
	wide := s.fence()
	s.Repeat(count, func(int) { s.Op(bc.AssignRef, s.join(wide, s.fence()), wide) })
	return wide
}

func (s *script) barrier(wait, signal int) {
	s.Call("hal.device.queue.barrier", "0rIrrI_v", s.device, s.zero, wait, signal, s.zero)
}

func (s *script) commands() int {
	return s.Call("hal.command_buffer.create", "0riiIi_r", s.device, s.zero, s.zero, s.zero, s.zero)
}

func (s *script) fill(commands, buffer, slot int) {
	one := s.Const(1)
	s.Call("hal.command_buffer.fill_buffer", "0rrIIiIiI_v", commands, buffer, s.zero, one, s.Const(slot), s.zero, one, s.zero)
}

func (s *script) execute(commands, wait, signal int, table bt.Group) {
	s.Call("hal.command_buffer.finalize", "0r_v", commands)
	s.Call("hal.device.queue.execute.indirect", "0rIrrrICrIID_v", s.device, s.zero, wait, signal, commands, s.zero, table)
}

func (s *script) executable(size int, constants int) int {
	return s.Call("hal.executable.create", "0rIrrr_r", s.device, s.zero, s.Text(plugintest.Name), s.Zeros(size), constants)
}

// tables returns those for count spans of the parameter "w".
func (s *script) tables(count, length int) (keys, keyData, spans int) {
	keys = s.Zeros(8 * count)
	s.Op(bc.BufferFillI64, keys, s.zero, s.Const(count), s.Const(1<<32))
	spans = s.Zeros(24 * count)
	s.Op(bc.BufferStoreI64, spans, s.Const(2), s.Const(length))
	return keys, s.Text("w"), spans
}

func (s *script) parameters(count, length int) int {
	const immutable = 0x80000
	keys, keyData, spans := s.tables(count, length)
	return s.Call("io_parameters.load", "0rIrrrIiirrr_r",
		s.device, s.zero, s.null, s.null, s.null, s.zero, s.zero, s.Const(immutable), keys, keyData, spans)
}

func moduleOf(main func(*script)) []byte {
	var s script
	s.begin()
	main(&s)
	s.Function("main")
	return s.File()
}

// loadSmall loads a module, and shrinks its quota if it has one.
func loadSmall(t *testing.T, set *device.Set, module []byte) *Program {
	t.Helper()
	p, err := Load(t.Context(), set, Sources{
		Modules:     []Source{{Data: module, InMemory: true}},
		Parameters:  []Parameters{{Path: writeWeights(t, filepath.Join(t.TempDir(), "w"), 64<<10)}},
		TensorTrace: io.Discard,
	})
	plugintest.Check(t, err)
	t.Cleanup(p.Close)
	if env := p.current.Load().env; env.Quota != nil {
		env.Quota = quota.New(smallQuota)
	}
	return p
}

func callMain(ctx context.Context, p *Program) error {
	main := p.Code().Export("main")
	call, err := p.Begin(Request{Context: ctx, Function: main, Signature: new(signature.Of(main)), Finish: true})
	if err != nil {
		return err
	}
	return call.End(call.Run())
}

func wantRefusal(t *testing.T, err error, code status.Code, words string) {
	t.Helper()
	if status.Of(err) != code || !strings.Contains(err.Error(), words) {
		t.Errorf("got %.300v, want %v with %q", err, code, words)
	}
}

// hoards make the host hold more than the small quota, and at most some ten times that.
var hoards = map[string]func(*script){
	"buffers": func(s *script) { s.Keep(4000, func() int { return s.buffer(1) }) },
	"views": func(s *script) {
		buffer := s.buffer(1)
		s.Keep(20000, func() int { return s.view(buffer, 1) })
	},
	"buffers taken from views": func(s *script) {
		s.Keep(4000, func() int { return s.Call("hal.buffer_view.buffer", "0r_r", s.view(s.buffer(2), 1)) })
	},
	"files": func(s *script) {
		data := s.Zeros(1)
		s.Keep(20000, func() int {
			return s.Call("hal.ex.file.from_memory", "0rIirIIi_r", s.device, s.zero, s.zero, data, s.zero, s.zero, s.zero)
		})
	},
	"fences": func(s *script) { s.Keep(8000, s.fence) },
	"fences that only the scheduler has": func(s *script) {
		s.Repeat(8000, func(int) { s.Call("hal.fence.query", "0r_i", s.fence()) })
	},
	"joins": func(s *script) {
		wide := s.wideFence(200)
		s.Keep(400, func() int { return s.join(wide, s.fence()) })
	},
	"causes": func(s *script) {
		s.Keep(100, func() int {
			fence := s.fence()
			s.Call("hal.fence.fail", "0ri_v", fence, s.Const(int(status.Aborted)))
			return fence
		})
	},
	"barriers": func(s *script) {
		wide := s.wideFence(100)
		s.Repeat(400, func(int) { s.barrier(wide, s.null) })
		s.Call("hal.fence.signal", "0r_v", wide)
	},
	"binding tables": func(s *script) {
		gate, commands := s.fence(), s.commands()
		s.fill(commands, s.null, 99)
		table := slices.Repeat(bt.Group{s.buffer(1), s.zero, s.Const(1)}, 100)
		s.Repeat(100, func(int) { s.execute(commands, gate, s.null, table) })
		s.Call("hal.fence.signal", "0r_v", gate)
	},
	"empty command buffers": func(s *script) { s.Keep(4000, s.commands) },
	"commands": func(s *script) {
		commands, buffer := s.commands(), s.buffer(1)
		s.Repeat(4000, func(int) { s.fill(commands, buffer, 0) })
	},
	"blocks in commands": func(s *script) {
		commands := s.commands()
		s.Repeat(1600, func(int) { s.fill(commands, s.buffer(1), 0) })
	},
	"slots":                      func(s *script) { s.fill(s.commands(), s.null, 60000) },
	"executables":                func(s *script) { s.Keep(20, func() int { return s.executable(100<<10, s.null) }) },
	"constants of an executable": func(s *script) { s.executable(1, s.Zeros(256<<10)) },
	"storage": func(s *script) {
		buffer := s.buffer(1)
		s.Keep(4000, func() int { return s.Call("hal_inline.buffer.storage", "0r_r", buffer) })
	},
	"copies of a file": func(s *script) {
		weights := s.Ref(bc.ListGetRef, s.parameters(1, 64<<10), s.zero, bt.AnyType)
		s.Keep(40, func() int { return s.Call("hal_inline.buffer.storage", "0r_r", weights) })
	},
	"loaded parameters": func(s *script) { s.Keep(16, func() int { return s.parameters(200, 0) }) },
	"emptied lists of parameters": func(s *script) {
		s.Keep(100, func() int {
			list := s.parameters(200, 0)
			s.Op(bc.ListResize, list, s.zero)
			return list
		})
	},
	"spans": func(s *script) {
		keys, keyData, spans := s.tables(8000, 0)
		s.Call("io_parameters.gather", "0rIrrrrrrr_v", s.device, s.zero, s.null, s.null, s.null, s.buffer(1), keys, keyData, spans)
	},
	"a trace": func(s *script) {
		s.Call("hal.buffer_view.trace", "0rCrD_v", s.Text("x"), bt.Group{s.view(s.buffer(100<<10), 100<<10)})
	},
	"a check": func(s *script) {
		view := s.view(s.buffer(1<<20), 1<<20)
		s.Call("check.expect_eq", "0rrr_v", s.null, view, view)
	},
}

func TestOnlyASandboxBoundsWhatNativesHold(t *testing.T) {
	for name, hoard := range hoards {
		t.Run(name, func(t *testing.T) {
			module := moduleOf(hoard)
			plugintest.Check(t, callMain(t.Context(), loadSmall(t, newSet(t, false, plugintest.Driver{}), module)))
			p := loadSmall(t, newSet(t, true, plugintest.Driver{}), module)
			wantRefusal(t, callMain(t.Context(), p), status.ResourceExhausted, "the limit in a sandbox is 1")
			// Everything has been given back.
			q := p.current.Load().env.Quota
			q.Add(smallQuota / 2)
			wantRefusal(t, q.Take(smallQuota), status.ResourceExhausted, "the limit") // This has collected the garbage.
			plugintest.Check(t, q.Take(smallQuota*11/16))                             // It leaves a sixteenth before Full.
		})
	}
}

func TestALongLoopFitsInASmallQuota(t *testing.T) {
	p := loadSmall(t, newSet(t, true, plugintest.Driver{}), moduleOf(func(s *script) {
		previous := s.Null()
		s.Repeat(4000, func(int) {
			buffer, commands, allocated, done := s.buffer(1), s.commands(), s.fence(), s.fence()
			s.view(buffer, 1)
			s.barrier(previous, allocated)
			s.fill(commands, s.null, 0)
			s.execute(commands, allocated, done, bt.Group{buffer, s.zero, s.Const(1)})
			s.Op(bc.AssignRef, s.join(done, allocated), previous)
			s.Call("hal.fence.await", "0iICrD_i", s.Const(-1), s.zero, bt.Group{previous})
			s.Op(bc.AssignRef, done, previous)
		})
		s.Repeat(100, func(int) { s.executable(100<<10, s.null) })
	}))
	plugintest.Check(t, callMain(t.Context(), p))
}

func TestFencesInGlobalsAreChargedForTheirCalls(t *testing.T) {
	var s script
	s.Op(bc.GlobalStoreRef, uint32(0), bt.AnyType, s.List(0))
	s.Function("__init")
	s.begin()
	list, fence := s.Ref(bc.GlobalLoadRef, uint32(0), bt.AnyType), s.fence()
	s.Call("hal.fence.signal", "0r_v", fence)
	size := s.Number(bc.ListSize, list)
	s.Op(bc.ListResize, list, s.Number(bc.AddI32, size, s.Const(1)))
	s.Op(bc.ListSetRef, list, size, fence)
	s.Function("main")
	p := loadSmall(t, newSet(t, true, plugintest.Driver{}), s.File())
	var err error
	for i := 0; i < 2000 && err == nil; i++ {
		err = callMain(t.Context(), p)
	}
	wantRefusal(t, err, status.ResourceExhausted, "in a sandbox")
}

func TestAPluginsListOfExportsIsCounted(t *testing.T) {
	set := newSet(t, true, plugintest.Driver{Exports: make([]hal.Export, 4000)})
	p := loadSmall(t, set, moduleOf(func(s *script) { s.executable(1, s.null) }))
	wantRefusal(t, callMain(t.Context(), p), status.ResourceExhausted, "in a sandbox")
}

func TestOddExportsAreHarmless(t *testing.T) {
	const most = 1<<32 - 1
	exports := []hal.Export{
		{Name: strings.Repeat("x", 1<<20), Bindings: -1, Constants: -1, SharedMemory: -1},
		{Block: [3]uint32{most, most, most}},
		{Bindings: 1 << 62},
	}
	set := newSet(t, true, plugintest.Driver{Exports: exports, Limits: hal.Limits{GridThreads: [3]uint64{1, 1, 1}}})
	dispatch := func(export int) error {
		p := loadSmall(t, set, moduleOf(func(s *script) {
			one := s.Const(1)
			s.Call("hal.command_buffer.dispatch", "0rrIiiiICiDCiirIID_v",
				s.commands(), s.executable(1, s.null), s.Const(export), one, one, one, s.zero, bt.Group{}, bt.Group{})
		}))
		p.current.Load().env.Quota = quota.New(8 * smallQuota)
		return callMain(t.Context(), p)
	}
	plugintest.Check(t, dispatch(0))
	plugintest.Check(t, dispatch(1))
	wantRefusal(t, dispatch(2), status.InvalidArgument, "the module is damaged")
	wantRefusal(t, dispatch(-1), status.OutOfRange, "no number -1")
}

func TestAJoinIsBoundedInASandbox(t *testing.T) {
	module := moduleOf(func(s *script) {
		s.join(slices.Repeat([]int{s.wideFence(100), s.fence()}, 1000)...)
	})
	plugintest.Check(t, callMain(t.Context(), loadSmall(t, newSet(t, false, plugintest.Driver{}), module)))
	err := callMain(t.Context(), loadSmall(t, newSet(t, true, plugintest.Driver{}), module))
	wantRefusal(t, err, status.ResourceExhausted, "more than 65536 others")
}

// countdown is a context that ends once it has been looked at a number of times.
type countdown struct {
	context.Context
	looks int
}

func (c *countdown) Err() error {
	c.looks--
	if c.looks < 0 {
		return context.Canceled
	}
	return nil
}

func TestNativesLookAtTheContext(t *testing.T) {
	for name, main := range map[string]func(*script){
		"between natives": func(s *script) {
			s.Repeat(130, func(int) { s.fence() })
		},
		"between spans": func(s *script) {
			keys, keyData, spans := s.tables(100, 0)
			s.Call("io_parameters.gather", "0rIrrrrrrr_v", s.device, s.zero, s.null, s.null, s.null, s.buffer(1), keys, keyData, spans)
		},
		"between traced tensors": func(s *script) {
			s.Call("hal.buffer_view.trace", "0rCrD_v", s.Text("x"), slices.Repeat(bt.Group{s.view(s.buffer(1), 1)}, 100))
		},
	} {
		p := loadSmall(t, newSet(t, true, plugintest.Driver{}), moduleOf(main))
		if err := callMain(&countdown{t.Context(), 15}, p); !errors.Is(err, status.Cancelled) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func withGlobal(global func(*script) int) []byte {
	var s script
	s.begin()
	s.Op(bc.GlobalStoreRef, uint32(0), bt.AnyType, global(&s))
	s.Function("__init")
	return s.File()
}

func TestCallsTakeTurnsAtAGlobalThatTheyCouldCorrupt(t *testing.T) {
	set := newSet(t, true, plugintest.Driver{})
	finished := func(s *script) int {
		commands := s.commands()
		s.Call("hal.command_buffer.finalize", "0r_v", commands)
		return commands
	}
	if loadSmall(t, set, withGlobal(finished)).Stateful() {
		t.Error("a finished command buffer is state")
	}
	if !loadSmall(t, set, withGlobal((*script).commands)).Stateful() {
		t.Error("calls may record into one command buffer at once")
	}
	if !loadSmall(t, set, withGlobal(func(s *script) int { return s.List(1) })).Stateful() {
		t.Error("calls may change one list at once")
	}
}

func TestAFenceInManyPlacesIsVisitedOnce(t *testing.T) {
	p := loadSmall(t, newSet(t, true, plugintest.Driver{}), withGlobal(func(s *script) int {
		fence := s.fence()
		return s.Keep(100, func() int { return fence })
	}))
	visits := 0
	p.current.Load().visitFences(func(sched.Points) { visits++ })
	if visits != 1 {
		t.Errorf("it was visited %d times", visits)
	}
}

func TestQueuedFailuresKeepNoCausesPastTheQuota(t *testing.T) {
	var call sched.Call
	scheduler := sched.New()
	defer scheduler.Close()
	plugintest.Check(t, scheduler.NewDomain().Begin(&call, sched.Request{Context: t.Context()}))
	call.Quota = quota.New(smallQuota)
	var fence sched.Points
	for range 100 {
		fence = call.MakeFence(new(sched.Timeline), nil)
		fence.Fail(errors.New("a cause of its own"))
	}
	_, err := fence.Query()
	wantRefusal(t, err, status.ResourceExhausted, "the cause was not kept")
	plugintest.Check(t, call.End(nil))
}

func TestAnErrorHasOnlyTheStartOfALongKey(t *testing.T) {
	const size = 4 << 20
	p := loadSmall(t, newSet(t, true, plugintest.Driver{}), moduleOf(func(s *script) {
		keys, _, spans := s.tables(1, 0)
		s.Op(bc.BufferStoreI32, keys, s.Const(1), s.Const(size))
		s.Call("io_parameters.gather", "0rIrrrrrrr_v", s.device, s.zero, s.null, s.null, s.null, s.buffer(1), keys, s.Zeros(size), spans)
	}))
	err := callMain(t.Context(), p)
	if status.Of(err) != status.NotFound || len(err.Error()) > size/4 {
		t.Errorf("got %d bytes: %.100v", len(err.Error()), err)
	}
}

func TestAScatterGoesInSteps(t *testing.T) {
	const size = 21 << 20
	module := moduleOf(func(s *script) {
		buffer := s.buffer(size)
		s.Call("hal.buffer.store", "0irIi_v", s.Const(0x04030201), buffer, s.Const(size-4), s.Const(4))
		keys, keyData, spans := s.tables(1, size)
		s.Call("io_parameters.scatter", "0rIrrrrrrr_v", s.device, s.zero, s.null, s.null, buffer, s.null, keys, keyData, spans)
	})
	path := writeWeights(t, filepath.Join(t.TempDir(), "w"), size)
	sources := Sources{Modules: []Source{{Data: module, InMemory: true}}, Parameters: []Parameters{{Path: path, Writable: true}}}
	p, err := Load(t.Context(), newSet(t, true, plugintest.Driver{}), sources)
	plugintest.Check(t, err)
	defer p.Close()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	plugintest.Check(t, callMain(t.Context(), p))
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/2 {
		t.Errorf("the scatter allocated %d bytes", allocated)
	}
	written, err := os.ReadFile(path)
	if err != nil || len(written) != 128+size || !bytes.HasSuffix(written, []byte{0, 1, 2, 3, 4}) {
		t.Errorf("the file has %d bytes, and not the buffer's last ones at its end: %v", len(written), err)
	}
}

func TestTheNamesOfTakenExportsAreBounded(t *testing.T) {
	exports := make([]hal.Export, 1200)
	p := loadSmall(t, newSet(t, false, plugintest.Driver{Exports: exports}), moduleOf(func(s *script) { s.executable(1, s.null) }))
	for round := range 2 {
		for i := range exports {
			exports[i] = hal.Export{Name: fmt.Sprint(round, i, strings.Repeat("x", 8000)), TakenOver: true}
		}
		plugintest.Check(t, callMain(t.Context(), p))
	}
	if count := len(p.Takers()); count <= len(exports) || count == 2*len(exports) {
		t.Errorf("%d names are kept", count)
	}
}

func TestDecodingAVMVXExecutableIsCounted(t *testing.T) {
	p := loadSmall(t, newSet(t, true, plugintest.Driver{}), moduleOf(func(s *script) {
		s.Call("hal.executable.create", "0rIrrr_r", s.device, s.zero, s.Text(hal.VMVXFormat), s.Zeros(100<<10), s.null)
	}))
	wantRefusal(t, callMain(t.Context(), p), status.ResourceExhausted, "in a sandbox")
}

func TestCallsTakeTurnsAtAnImportedInitializer(t *testing.T) {
	set := newSet(t, true, plugintest.Driver{})
	var library, caller bt.Writer
	library.Op(bc.GlobalStoreRef, uint32(0), bt.AnyType, library.Zeros(8))
	library.Function("__init")
	alone := loadSmall(t, set, library.File())
	caller.Call(alone.Code().Name()+".__init", "0v_v")
	caller.Function("main")
	both, err := Load(t.Context(), set, Sources{Modules: []Source{{Data: library.File(), InMemory: true}, {Data: caller.File(), InMemory: true}}})
	plugintest.Check(t, err)
	defer both.Close()
	if alone.Stateful() || !both.Stateful() {
		t.Errorf("stateful: alone %v, and with its caller %v", alone.Stateful(), both.Stateful())
	}
}
