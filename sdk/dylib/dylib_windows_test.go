package dylib

import "testing"

func TestAFailedAssertionOpensNoDialog(t *testing.T) {
	const ask, toStderr = 3, 1
	for _, name := range []string{"ucrtbase.dll", "msvcrt.dll"} {
		library, err := Open(name)
		if err != nil {
			t.Fatal(err)
		}
		if mode := int32(library.Function("_set_error_mode").Call(ask)); mode != toStderr {
			t.Errorf("%s has the error mode %d", name, mode)
		}
	}
}
