package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
)

// Env returns the variables that the compiler needs. If its own linker's path is unsuitable, the shell finds that on PATH.
func (t *Toolchain) Env() []string {
	compiler, err := filepath.EvalSymlinks(t.Compiler)
	if err != nil || suitsLinker(compiler) {
		return nil
	}
	root := filepath.Dir(filepath.Dir(compiler))
	for _, packages := range packagesPatterns {
		if found, _ := fs.Glob(os.DirFS(root), packages+"/iree/compiler/_mlir_libs"); len(found) > 0 {
			path := filepath.Join(root, found[0]) + string(os.PathListSeparator) + os.Getenv("PATH")
			return []string{"IREE_LLVM_EMBEDDED_LINKER_PATH=iree-lld", "PATH=" + path}
		}
	}
	return nil
}
