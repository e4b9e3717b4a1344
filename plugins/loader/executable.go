package loader

import (
	"context"

	"github.com/ireerun/ireerun/core/hal"
)

// mostExports is far more than the largest model has.
const mostExports = 1 << 20

type executable struct {
	owner  *device
	handle uintptr
	info   hal.ExecutableInfo
}

func (d *device) LoadExecutable(_ context.Context, source hal.Source) (hal.Executable, error) {
	var a arguments
	defer a.release()
	in := &cSource{
		size:          sizeOf[cSource](),
		constantCount: uint32(len(source.Constants)),
		constants:     pinSlice(&a, source.Constants),
		format:        a.text(source.Format),
		data:          pinSlice(&a, source.Data),
		length:        uint64(len(source.Data)),
	}
	out := &cExecutable{size: sizeOf[cExecutable]()}
	if err := call("load", d.table.load, d.table.handle, pin(&a, in), pin(&a, out)); err != nil {
		return nil, err
	}
	loaded := &executable{owner: d, handle: out.handle}
	if err := loaded.readInfo(out); err != nil {
		loaded.Close()
		return nil, err
	}
	return loaded, nil
}

func (e *executable) readInfo(raw *cExecutable) error {
	r := &reader{subject: "ireerun_executable"}
	e.info.Name = r.text("name", raw.name)
	for index := range r.count("export_count", uint64(raw.exportCount), mostExports) {
		export, err := e.readExport(index)
		if err != nil {
			return err
		}
		e.info.Exports = append(e.info.Exports, export)
	}
	return r.err
}

func (e *executable) readExport(index int) (hal.Export, error) {
	var a arguments
	defer a.release()
	out := &cExport{size: sizeOf[cExport]()}
	e.owner.table.describeExport.Call(e.owner.table.handle, e.handle, uintptr(index), pin(&a, out))
	r := &reader{subject: "ireerun_export"}
	export := hal.Export{
		Name:         r.text("name", out.name),
		Bindings:     r.count("binding_count", uint64(out.bindingCount), mostItems),
		Constants:    r.count("constant_count", uint64(out.constantCount), mostItems),
		Block:        out.block,
		SharedMemory: r.bytes("shared_memory", out.sharedMemory),
	}
	return export, r.err
}

func (e *executable) Info() hal.ExecutableInfo { return e.info }

func (e *executable) Close() error {
	if table := &e.owner.table; table.unload != 0 {
		table.unload.Call(table.handle, e.handle)
	}
	return nil
}
