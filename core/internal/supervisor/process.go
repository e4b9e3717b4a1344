// Package supervisor starts plugin processes, talks to them, and finds out how they ended.
package supervisor

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/executor"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	// exitTime is how long a plugin has to exit by itself, once told to or once its connection has broken.
	exitTime = 400 * time.Millisecond
	// reapTime is when a killed process is given up. A stuck device driver can keep it in the kernel for ever.
	reapTime = 2 * time.Second
)

// Spec says how to start a plugin.
type Spec struct {
	Entry     discovery.Entry
	Env       []string
	CPUs      []int
	InProcess bool
	// Sandbox withholds the host's environment, and watches the process once it has confined itself.
	Sandbox bool
	Output  Output
}

// Process is a running plugin, or one that runs inside this process.
type Process struct {
	Key         discovery.Key
	Description wire.Description
	// PID is 0 for a plugin in this process.
	PID int

	control wire.Control
	channel *platform.Channel
	streams []*stream
	kill    func()
	done    chan struct{}
	helpers sync.WaitGroup
	// sandbox is nil unless the process is to be confined.
	sandbox *sandbox

	// mu guards the fields below. It is taken last.
	mu         sync.Mutex
	exit       Exit
	ended      bool
	killReason string
	violation  *Violation
	outbox     []parcel
	// unsent counts the parcels that are in the outbox or on their way.
	unsent  int
	sending bool
}

type parcel struct {
	tag  uint64
	file platform.File
}

// Died is the error of a request to a plugin that has ended.
type Died struct{ Exit Exit }

func (e *Died) Error() string { return e.Exit.String() }

// StatusCode implements [status.Coder].
func (e *Died) StatusCode() status.Code { return status.Unavailable }

// Start starts a plugin and asks it to describe itself. The context bounds only that.
func Start(ctx context.Context, spec Spec) (*Process, error) {
	channel, err := platform.NewChannel()
	if err != nil {
		return nil, status.Errorf(status.ResourceExhausted, "%w", err)
	}
	p := &Process{Key: spec.Entry.Key, channel: channel, done: make(chan struct{})}
	if spec.Sandbox {
		p.sandbox = &sandbox{watching: make(chan struct{})}
	}
	if spec.InProcess {
		err = p.startInProcess(ctx, spec)
	} else {
		err = p.spawn(ctx, spec)
	}
	if err != nil {
		p.channel.Close()
		return nil, err
	}
	if spec.Sandbox {
		p.helpers.Go(p.watchSandbox)
	}
	return p, nil
}

func (p *Process) startInProcess(ctx context.Context, spec Spec) error {
	if spec.Entry.Embedded == nil {
		return status.Errorf(status.InvalidArgument, "only an embedded plugin can run without isolation, and this one is %s", spec.Entry.Path)
	}
	channel, err := p.channel.FarEnd()
	if err != nil {
		return err
	}
	s := executor.New(spec.Entry.Embedded, spec.Output.Logger, channel)
	end := func() { p.end(Exit{KilledBecause: p.reasonForKill()}) }
	p.control = s.Handle
	// A thread cannot be killed, so one that is stuck in a kernel is only disowned.
	p.kill = func() {
		p.channel.Close()
		end()
	}
	go func() {
		s.Run()
		end()
	}()
	return p.Call(ctx, wire.MethodDescribe, nil, &p.Description)
}

// Call makes a control request. If the plugin ends meanwhile, the error is a [*Died].
func (p *Process) Call(ctx context.Context, method string, request, result any) error {
	encoded, err := json.Marshal(request)
	if err != nil {
		return err
	}
	if p.sandbox != nil && method == wire.MethodLoadExecutable {
		p.sandbox.loads.Add(1)
		defer p.sandbox.loads.Add(-1)
	}
	reply, err := p.control(ctx, method, encoded)
	if err == nil {
		return wire.DecodeReply(reply, result)
	}
	if !await(ctx, p.done, exitTime) {
		if ctx.Err() != nil {
			return status.FromContext(ctx)
		}
		p.Kill(fmt.Sprintf("its control connection failed (%s)", oneLine(err.Error())))
		<-p.done
	}
	return &Died{p.Exit()}
}

// SendFile passes a descriptor to the plugin without blocking. The caller may close file at once.
func (p *Process) SendFile(tag uint64, file platform.File) error {
	if p.hoardsDescriptors() {
		p.Kill("it does not take the descriptors that it is sent")
		return nil // Whatever needs the file fails with that cause.
	}
	duplicate, err := platform.Duplicate(file)
	if err != nil {
		return status.Errorf(status.ResourceExhausted, "cannot pass memory to the plugin: %w", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outbox = append(p.outbox, parcel{tag, duplicate})
	p.unsent++
	if !p.sending {
		p.sending = true
		go p.deliver()
	}
	return nil
}

func (p *Process) deliver() {
	for {
		p.mu.Lock()
		parcels := p.outbox
		p.outbox = nil
		p.sending = len(parcels) > 0
		p.mu.Unlock()
		if len(parcels) == 0 {
			return
		}
		for _, parcel := range parcels {
			err := p.channel.Send(parcel.tag, parcel.file)
			parcel.file.Close()
			p.mu.Lock()
			p.unsent--
			p.mu.Unlock()
			if err != nil && !p.await(exitTime) {
				p.Kill(fmt.Sprintf("it could not be passed a descriptor (%v)", err)) // It would wait for that for ever.
			}
		}
	}
}

// end notes how the process ended, unless that has been noted already.
func (p *Process) end(exit Exit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return
	}
	p.ended = true
	if v := p.violation; v != nil {
		exit = Exit{Violation: v, Fault: true, StackPointer: v.stackPointer, Stderr: exit.Stderr}
	}
	p.exit = exit
	close(p.done)
}

// Done is closed once the process has been reaped and its last words have been read, or once it has been given up.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exit says how the process ended, once it is Done.
func (p *Process) Exit() Exit {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.exit
}

// Kill ends the process at once. The reason, a clause, becomes part of its Exit unless it was dying anyway.
func (p *Process) Kill(reason string) {
	p.mu.Lock()
	if p.killReason == "" && !p.ended {
		p.killReason = reason
		go p.giveUpUnlessReaped(reason)
	}
	p.mu.Unlock()
	p.kill()
}

// With SIGKILL pending a process runs none of its own code again, so its successor need not wait for it.
func (p *Process) giveUpUnlessReaped(reason string) {
	if !p.await(reapTime) {
		p.end(Exit{Signal: "SIGKILL", KilledBecause: reason, Lingers: true})
	}
}

func (p *Process) reasonForKill() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.killReason
}

// Frozen reports whether a signal or a debugger is known to have stopped the process.
func (p *Process) Frozen() bool { return platform.Frozen(p.PID) }

// Flush returns once all that the plugin has printed so far has been passed on.
func (p *Process) Flush() {
	for _, s := range p.streams {
		s.flush()
	}
}

// Stop lets the plugin close its device, kills it if it takes too long, and frees what the host holds for it.
func (p *Process) Stop() {
	p.channel.Close()
	if !p.await(exitTime) {
		p.Kill("it did not exit when told to")
	}
	<-p.done
	p.helpers.Wait()
}

func (p *Process) await(limit time.Duration) bool { return await(context.Background(), p.done, limit) }

// await reports whether done is closed before the limit or the context ends. It waits in steps, so that a pause of the
// whole machine uses up only one, and is not held against a plugin.
func await(ctx context.Context, done <-chan struct{}, limit time.Duration) bool {
	const steps = 8
	for range steps {
		select {
		case <-done:
			return true
		case <-ctx.Done():
			return false
		case <-time.After(limit / steps):
		}
	}
	return false
}
