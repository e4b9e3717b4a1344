package conformance

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/rawdevice"
)

// session is one check's use of a device. As in a Go test, a step that fails or skips ends the check's goroutine.
type session struct {
	ctx      context.Context
	config   core.Config
	supplied map[string][]byte

	device  *core.Device
	raw     rawdevice.Session
	info    hal.DeviceInfo
	code    *executable
	buffers []*buffer

	seed     uint64
	cleanups []func()
	verdict  error
}

// skipError says why a check does not apply.
type skipError struct{ error }

func runSession(ctx context.Context, config core.Config, device *core.Device, kernels map[string][]byte, steps func(*session)) error {
	s := &session{ctx: ctx, config: config, supplied: kernels}
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.attach(device)
		steps(s)
	}()
	<-done
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	return s.verdict
}

func (s *session) failf(format string, args ...any) {
	s.verdict = fmt.Errorf(format, args...)
	runtime.Goexit()
}

func (s *session) skipf(format string, args ...any) {
	s.verdict = skipError{fmt.Errorf(format, args...)}
	runtime.Goexit()
}

func (s *session) must(doing string, err error) {
	if err != nil {
		s.failf("%s: %w", doing, err)
	}
}

// attach starts over on a device's current process, with no buffers or kernels.
func (s *session) attach(device *core.Device) {
	raw, err := rawdevice.Open(s.ctx, device)
	s.must("starting the device", err)
	s.device = device
	s.raw = raw
	s.info = device.Status().Info
	s.code = nil
	s.buffers = nil
}

// openAgain opens the device a second time, with other settings, until the check ends.
func (s *session) openAgain(change func(*core.DeviceConfig)) (*core.Runtime, error) {
	config := s.config
	config.Devices = slices.Clone(config.Devices)
	change(&config.Devices[0])
	second, err := core.Open(s.ctx, config)
	if err == nil {
		s.cleanups = append(s.cleanups, func() { second.Close() })
	}
	return second, err
}

func (s *session) kernels() *executable {
	if s.code == nil {
		_, s.code = s.findKernels()
	}
	return s.code
}

// buffer is device memory, and what it should hold.
type buffer struct {
	name   string
	memory rawdevice.Buffer
	model  []byte
}

func (b *buffer) all() span                  { return b.at(0, len(b.model)) }
func (b *buffer) at(offset, length int) span { return span{buffer: b, offset: offset, length: length} }

// buffer returns a buffer of noise, against which any stray write shows.
func (s *session) buffer(name string, size int) *buffer {
	memory, err := s.allocate(int64(size))
	s.must(fmt.Sprintf("allocating %d bytes", size), err)
	b := &buffer{name: name, memory: memory, model: make([]byte, size)}
	s.buffers = append(s.buffers, b)
	s.scramble(b)
	return b
}

func (s *session) scramble(b *buffer) {
	s.seed++
	b.model = noise(s.seed, len(b.model))
	s.must("copying from the host to "+b.name, b.memory.Write(s.ctx, b.model))
}

func noise(seed uint64, size int) []byte {
	data := make([]byte, 0, size+8)
	source := rand.NewPCG(seed, 0)
	for len(data) < size {
		data = binary.LittleEndian.AppendUint64(data, source.Uint64())
	}
	return data[:size]
}

// verify runs the commands as one submission, on the device and on the model, and compares every buffer.
func (s *session) verify(commands ...command) {
	what := commands[len(commands)-1].String()
	if len(commands) > 1 {
		what = fmt.Sprintf("%d commands that end with %s", len(commands), what)
	}
	s.must("running "+what, s.run(commands...))
	for _, c := range commands {
		c.apply(nil)
	}
	s.compare(what)
}

func (s *session) compare(after string) {
	for _, b := range s.buffers {
		got := make([]byte, len(b.model))
		s.must("copying "+b.name+" to the host", b.memory.Read(s.ctx, got))
		if bytes.Equal(got, b.model) {
			continue
		}
		first := -1
		wrong := 0
		for i := range slices.Backward(got) {
			if got[i] != b.model[i] {
				first = i
				wrong++
			}
		}
		end := min(first+8, len(got))
		s.failf("after %s, %d of the %d bytes of %s are wrong; from byte %d it has % x and should have % x",
			after, wrong, len(got), b.name, first, got[first:end], b.model[first:end])
	}
}

// stillWorks shows that the device has survived what came before.
func (s *session) stillWorks() { s.verify(fill(s.buffer("probe", 64).all(), 1, 2, 3, 4)) }
