package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/gputarget"
	"github.com/ireerun/ireerun/sdk/dylib"
	"github.com/ireerun/ireerun/sdk/gpu/internal/abi"
)

// executable is code on the GPU.
type executable struct {
	device  *device
	info    hal.ExecutableInfo
	modules []module
	kernels []kernel // Parallel to info.Exports.
}

type module struct {
	handle uintptr
	// image is kept because HIP may go on reading it.
	image []uint64
}

type kernel struct {
	function      uintptr
	dynamicShared uintptr
}

// LoadExecutable implements [hal.Device].
func (d *device) LoadExecutable(ctx context.Context, source hal.Source) (hal.Executable, error) {
	v := d.library.vendor
	if source.Format != v.Format {
		return nil, hal.Errorf(hal.Incompatible, "the executable has the format %q, and this GPU takes %q", source.Format, v.Format)
	}
	parsed, err := parseContainer(source.Data, v.Magic)
	if err != nil {
		return nil, err
	}
	e := &executable{device: d}
	if err := d.inContext(func() error { return e.load(ctx, parsed) }); err != nil {
		if closeErr := e.Close(); closeErr != nil {
			d.logger.Debug("unloading an executable that did not load", "error", closeErr)
		}
		return nil, err
	}
	return e, nil
}

func (e *executable) load(ctx context.Context, parsed *container) error {
	for _, image := range parsed.images {
		if err := ctx.Err(); err != nil { // Compiling PTX can take seconds.
			return err
		}
		loaded, err := e.device.loadImage(image)
		if err != nil {
			return err
		}
		e.modules = append(e.modules, loaded)
	}
	for _, export := range parsed.exports {
		if err := e.addKernel(export); err != nil {
			return fmt.Errorf("preparing the kernel %s: %w", export.Name, err)
		}
	}
	return nil
}

func (d *device) loadImage(image []byte) (module, error) {
	v := d.library.vendor
	var compiledFor string
	if v.ImageChip != nil {
		compiledFor = v.ImageChip(image)
	}
	chip := d.info.Architecture
	if compiledFor != "" && chip != "" && v.Excludes != nil && v.Excludes(compiledFor, chip) {
		return module{}, hal.Errorf(hal.Incompatible, "the module was compiled for %s, and this GPU (%s) is a %s; %s",
			compiledFor, d.info.Name, chip, gputarget.Advice(chip))
	}

	// The copy is aligned for an ELF file, and ends in the NUL that PTX needs.
	loaded := module{image: make([]uint64, len(image)/8+1)}
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&loaded.image[0])), len(image)), image)
	log := new([8 << 10]byte)
	options := [...]int32{abi.JITErrorLog, abi.JITErrorLogBytes}
	values := struct {
		log   *byte
		bytes uintptr
	}{&log[0], uintptr(len(log))}
	err := d.library.Call(d.symbols.ModuleLoad, uintptr(unsafe.Pointer(&loaded.handle)), uintptr(unsafe.Pointer(&loaded.image[0])),
		uintptr(len(options)), uintptr(unsafe.Pointer(&options)), uintptr(unsafe.Pointer(&values)))
	if err == nil {
		return loaded, nil
	}
	if text := strings.TrimSpace(dylib.Text(log[:])); text != "" {
		err = fmt.Errorf("%w; its compiler says: %s", err, text)
	}
	const unknown = "an unknown chip"
	return module{}, fmt.Errorf("loading %s of code for %s on %s: %w",
		bytesText(len(image)), cmp.Or(compiledFor, unknown), cmp.Or(chip, unknown), err)
}

func (e *executable) addKernel(export containerExport) error {
	library := e.device.library
	k := kernel{dynamicShared: uintptr(export.SharedMemory)}
	name := append([]byte(export.Name), 0)
	err := library.Call(library.symbols.ModuleGetFunction, uintptr(unsafe.Pointer(&k.function)), e.modules[export.image].handle,
		uintptr(unsafe.Pointer(&name[0])))
	if err != nil {
		return err
	}
	var staticShared int32
	if err := library.Call(library.symbols.FuncGetAttribute, uintptr(unsafe.Pointer(&staticShared)), abi.FuncStaticShared, k.function); err != nil {
		return err
	}
	export.SharedMemory += int64(staticShared)
	// Past the limit this call would fail with no numbers. Core refuses the dispatch with them.
	if library.symbols.FuncSetAttribute != "" && k.dynamicShared > 0 && export.SharedMemory <= e.device.info.Limits.SharedMemory {
		if err := library.Call(library.symbols.FuncSetAttribute, k.function, abi.FuncMaxDynamicShared, k.dynamicShared); err != nil {
			return fmt.Errorf("asking for %s of shared memory: %w", bytesText(export.SharedMemory), err)
		}
	}
	e.kernels = append(e.kernels, k)
	e.info.Exports = append(e.info.Exports, export.Export)
	return nil
}

func (e *executable) Info() hal.ExecutableInfo { return e.info }

func (e *executable) Close() error {
	return e.device.release(func() error {
		defer runtime.KeepAlive(e) // It holds the images.
		var err error
		for _, m := range e.modules {
			err = errors.Join(err, e.device.library.Call(e.device.symbols.ModuleUnload, m.handle))
		}
		return err
	})
}
