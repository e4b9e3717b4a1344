package vm

import (
	"unsafe"

	bc "github.com/ireerun/ireerun/internal/bytecode"
)

// runNative lets machine code take over at f.pc, and leaves f.pc at the first instruction that it does not perform.
func (t *Thread) runNative(f *frame, native *bc.Native) error {
	t.views = sized(t.views, len(native.Accesses))
	for i, access := range native.Accesses {
		t.views[i] = view(f.refs[access.Register], access)
	}
	for native.Entries[f.pc] != 0 {
		if err := t.spend(callFuel); err != nil {
			return err
		}
		f.pc = native.Run(native.Entries[f.pc], f.slots.base, unsafe.SliceData(t.views))
		// Arithmetic changes no ref, so the views still hold after it.
		in := &f.code.Code[f.pc]
		onFloats := in.Op >= bc.GlobalLoadF32 // The operations on floats are numbered last.
		if !onFloats {
			break
		}
		performed := f.slots.floatOp(in) || f.slots.conversionOp(in)
		if !performed {
			break
		}
		f.pc++
	}
	return nil
}

// view returns a buffer as machine code sees it. The view is empty, so that the code stops at the access, if that needs
// the interpreter: to report an error, to read the module's file, or to note a store to a global.
func view(ref Ref, access bc.Access) bc.View {
	b, ok := ref.(*Buffer)
	if !ok {
		return bc.View{}
	}
	if access.Stores && (!b.writable || b.global.Load()) {
		return bc.View{}
	}
	data := b.data
	if b.constant != nil {
		if loaded := b.constant.loaded.Load(); loaded != nil {
			data = *loaded
		}
	}
	return bc.View{Data: unsafe.Pointer(unsafe.SliceData(data)), Count: uint64(len(data)) >> access.Shift}
}
