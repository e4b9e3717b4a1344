package bytecode

import (
	"io"

	"github.com/ireerun/ireerun/internal/flat"
	"github.com/ireerun/ireerun/internal/status"
)

// Untrusted is the file of a module that a sandboxed runtime loads. [Read], and package vm after it, hold such a module
// to lower limits.
type Untrusted struct{ io.ReaderAt }

// Decoding makes code and signatures up to a hundred times as large, and many entries of a table may share their bytes.
const (
	maxUntrustedFlatBuffer = 64 << 20
	maxUntrustedBytecode   = 8 << 20
	maxUntrustedEntries    = 1 << 17
	maxUntrustedLetters    = 1 << 18
	maxUntrustedAttributes = 4 << 20
)

func overSandboxLimit(what string, count, limit int) error {
	return status.Errorf(status.ResourceExhausted, "the module has %d %s, and the limit in a sandbox is %d", count, what, limit)
}

// sandboxLimits measures the tables of an untrusted module before anything is made of them.
func (p *parser) sandboxLimits(root flat.Table) error {
	if !p.module.Untrusted {
		return nil
	}
	if size := len(root.Vector(fieldBytecode, 1)); size > maxUntrustedBytecode {
		return overSandboxLimit("bytes of bytecode", size, maxUntrustedBytecode)
	}
	for _, field := range []int{fieldTypes, fieldDependencies, fieldImports, fieldExports, fieldSignatures, fieldRodata} {
		if count := flat.Count(root, field); count > maxUntrustedEntries {
			return overSandboxLimit("entries in one table", count, maxUntrustedEntries)
		}
	}
	// A reader of its own keeps this walk from using up the parser's budget.
	reader := flat.NewReader(p.data)
	letters, attributeBytes := measureSignatures(reader.Root())
	switch {
	case letters > maxUntrustedLetters:
		return overSandboxLimit("letters in its signatures", letters, maxUntrustedLetters)
	case attributeBytes > maxUntrustedAttributes:
		return overSandboxLimit("bytes of reflection data", attributeBytes, maxUntrustedAttributes)
	case reader.Err() != nil:
		return errDamagedTables()
	}
	return nil
}

// measureSignatures counts a function again for each of its exports, since each export gets a description of its own.
func measureSignatures(root flat.Table) (letters, attributeBytes int) {
	const pairSize = 64
	signatures := root.Tables(fieldSignatures)
	for _, entry := range root.Tables(fieldImports) {
		signatures = append(signatures, entry.Table(importSignature))
	}
	for _, entry := range root.Tables(fieldExports) {
		signatures = append(signatures, flat.Element(root, fieldSignatures, intField(entry, exportFunction)))
	}
	for _, signature := range signatures {
		letters += len(signature.Vector(signatureText, 1))
		for _, pair := range signature.Tables(signatureAttributes) {
			attributeBytes += pairSize + len(pair.Vector(attributeValue, 1))
		}
		if attributeBytes > maxUntrustedAttributes {
			break
		}
	}
	return letters, attributeBytes
}
