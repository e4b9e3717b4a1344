package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
)

// Env returns the variables that the compiler needs. If its own linker's path is unsuitable, the shell finds that on PATH.
func (t *Toolchain) Env() []string {
	folder := t.awkwardFolder()
	if folder == "" {
		return nil
	}
	return []string{"IREE_LLVM_EMBEDDED_LINKER_PATH=iree-lld", "PATH=" + folder + string(os.PathListSeparator) + os.Getenv("PATH")}
}

// awkwardFolder returns the folder with a Python package's linker, if its path does not suit the compiler, and otherwise "".
func (t *Toolchain) awkwardFolder() string {
	compiler := t.realCompiler()
	if suitsLinker(compiler) {
		return ""
	}
	root := filepath.Dir(filepath.Dir(compiler))
	for _, packages := range packagesPatterns {
		if found, _ := fs.Glob(os.DirFS(root), packages+"/iree/compiler/_mlir_libs"); len(found) > 0 {
			return filepath.Join(root, found[0])
		}
	}
	return ""
}
