package core

import "context"

// A nil or zero handle, such as what Runtime.Device returns for an unknown name, gives errors and zero values, and never
// a panic. So does a nil context.

func (r *Runtime) unset() bool   { return r == nil || r.set == nil }
func (d *Device) unset() bool    { return d == nil || d.device == nil }
func (m *Module) unset() bool    { return m == nil || m.program == nil }
func (f *Function) unset() bool  { return f == nil || f.module == nil }
func (s *Semaphore) unset() bool { return s == nil || s.semaphore == nil }

func (r *Runtime) check(ctx context.Context) error {
	if r.unset() {
		return errUnset("runtime", "core.Open")
	}
	return checkContext(ctx)
}

func (d *Device) check(ctx context.Context) error {
	if d.unset() {
		return errUnset("device", "Runtime.Devices, or Runtime.Device with a name that it has")
	}
	return checkContext(ctx)
}

func (m *Module) check(ctx context.Context) error {
	if m.unset() {
		return errUnsetModule()
	}
	return checkContext(ctx)
}

func (f *Function) check(ctx context.Context) error {
	if f.unset() {
		return errUnset("function", "Module.Function")
	}
	return checkContext(ctx)
}

func checkContext(ctx context.Context) error {
	if ctx == nil {
		return public(invalid("the context is nil; pass context.Background() if there is none"))
	}
	return nil
}

func errUnsetModule() error { return errUnset("module", "Runtime.Load") }

func errUnset(handle, source string) error {
	return public(invalid("the %s is nil or a zero value; get one from %s", handle, source))
}
