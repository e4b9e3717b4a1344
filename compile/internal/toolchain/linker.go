package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// SuitsLinker reports whether a path survives the compiler's call of its linker, which goes through a shell unquoted.
func SuitsLinker(path string) bool { return !strings.ContainsAny(path, " \t\n\"'`$&;|<>()[]{}*?\\#") }

// Env returns the variables that the compiler needs. If its own linker's path is unsuitable, the shell finds that on PATH.
func (t *Toolchain) Env() []string {
	compiler, err := filepath.EvalSymlinks(t.Compiler)
	if err != nil || SuitsLinker(compiler) {
		return nil
	}
	root := filepath.Dir(filepath.Dir(compiler))
	found, _ := fs.Glob(os.DirFS(root), "lib/python*/site-packages/iree/compiler/_mlir_libs")
	if len(found) == 0 {
		return nil
	}
	path := filepath.Join(root, found[0]) + string(os.PathListSeparator) + os.Getenv("PATH")
	return []string{"IREE_LLVM_EMBEDDED_LINKER_PATH=iree-lld", "PATH=" + path}
}
