package bytecode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/ireerun/ireerun/internal/flat"
	"github.com/ireerun/ireerun/internal/status"
)

// The fields of the root table, BytecodeModuleDef.
const (
	fieldName = iota
	fieldVersion
	fieldRequirements
	fieldAttributes
	fieldTypes
	fieldDependencies
	fieldImports
	fieldExports
	fieldSignatures
	fieldRodata
	_ // No runtime reads rwdata segments.
	fieldState
	fieldDescriptors
	fieldBytecodeVersion
	fieldBytecode
	fieldDebug
)

// The fields of the other tables, a line for each table.
const (
	attributeKey, attributeValue                       = 0, 1
	typeText                                           = 0
	dependencyName, dependencyVersion, dependencyFlags = 0, 1, 2
	importName, importSignature, importFlags           = 0, 1, 2
	exportName, exportFunction                         = 0, 1
	signatureText, signatureAttributes                 = 0, 1
	rodataInline, rodataOffset, rodataLength           = 2, 3, 4 // After a union for compression, which no compiler uses.
	stateGlobalBytes, stateGlobalRefs                  = 0, 1
)

// The size of the struct FunctionDescriptor, and the byte offsets of its fields.
const (
	descriptorSize = 20

	descriptorCodeOffset = 0
	descriptorCodeLength = 4
	descriptorSlots      = 16
	descriptorRefs       = 18
)

const (
	oldestMajor, newestMajor = 15, 17
	releases                 = "iree-compile from 3.1 to 3.14"
	knownFeatures            = 0xF // f32, f64, yield and unwind.
	flagOptional             = 2
	rodataAlignment          = 64
)

// intField returns a signed scalar of 32 bits.
func intField(t flat.Table, field int) int { return int(int32(t.Uint32(field))) }

func int32At(data []byte, at int) int { return int(int32(binary.LittleEndian.Uint32(data[at:]))) }

// parser turns the FlatBuffer in data, which lies at start in its file, into a Module.
type parser struct {
	data            []byte
	start, fileSize int64
	module          *Module
}

func (p *parser) parse(untrusted bool) (*Module, error) {
	reader := flat.NewReader(p.data)
	root := reader.Root()
	p.module = &Module{Name: flat.Text(root, fieldName), Version: root.Uint32(fieldVersion), Untrusted: untrusted, flatBuffer: p.data}
	steps := []func(flat.Table) error{p.header, p.sandboxLimits, p.types, p.imports, p.rodata, p.functions, p.exports, p.code}
	for _, step := range steps {
		err := step(root)
		if reader.Err() != nil {
			return nil, errDamagedTables()
		}
		if err != nil {
			return nil, err
		}
	}
	return p.module, nil
}

func errDamagedTables() error { return damaged("an offset or a length in its tables is out of range") }

func (p *parser) header(root flat.Table) error {
	m := p.module
	if m.Name == "" {
		return damaged("it has no name")
	}
	version := root.Uint32(fieldBytecodeVersion)
	m.Major = int(version >> 16)
	m.Minor = int(version & 0xFFFF)
	if m.Major < oldestMajor || m.Major > newestMajor || m.Minor > 0 {
		age := "new"
		if m.Major < oldestMajor {
			age = "old"
		}
		return status.Errorf(status.Incompatible,
			"the module is too %s: it has bytecode version %d.%d, and ireerun runs %d.0 to %d.0; compile it with %s",
			age, m.Major, m.Minor, oldestMajor, newestMajor, releases)
	}
	if unknown := root.Uint32(fieldRequirements) &^ knownFeatures; unknown != 0 {
		return status.Errorf(status.Incompatible,
			"the module is too new: it needs the unknown VM features %#x; compile it with %s", unknown, releases)
	}
	m.Attributes = attributes(root, fieldAttributes)
	state := root.Table(fieldState)
	m.GlobalBytes = int(state.Uint32(stateGlobalBytes))
	m.GlobalRefs = int(state.Uint32(stateGlobalRefs))
	if m.GlobalBytes > maxGlobalBytes {
		return overLimit("bytes of globals", m.GlobalBytes, maxGlobalBytes)
	}
	if m.GlobalRefs > maxGlobalRefs {
		return overLimit("ref globals", m.GlobalRefs, maxGlobalRefs)
	}
	return nil
}

func attributes(owner flat.Table, field int) map[string]string {
	pairs := owner.Tables(field)
	if len(pairs) == 0 {
		return nil
	}
	all := map[string]string{}
	for _, pair := range pairs {
		all[flat.Text(pair, attributeKey)] = flat.Text(pair, attributeValue)
	}
	return all
}

func (p *parser) types(root flat.Table) error {
	for _, entry := range root.Tables(fieldTypes) {
		t, err := parseType(flat.Text(entry, typeText))
		if err != nil {
			return err
		}
		p.module.Types = append(p.module.Types, t)
	}
	return nil
}

func parseType(text string) (Type, error) {
	switch text {
	case "i8":
		return Type{Text: text, Kind: 'i', Bits: 8}, nil
	case "i16":
		return Type{Text: text, Kind: 'i', Bits: 16}, nil
	case "i32":
		return Type{Text: text, Kind: 'i', Bits: 32}, nil
	case "i64":
		return Type{Text: text, Kind: 'I', Bits: 64}, nil
	case "f32":
		return Type{Text: text, Kind: 'f', Bits: 32}, nil
	case "f64":
		return Type{Text: text, Kind: 'F', Bits: 64}, nil
	case "!vm.opaque":
		return Type{Text: text}, nil
	}
	name, isRef := strings.CutPrefix(text, "!")
	ref, _, _ := strings.Cut(name, "<")
	if !isRef || ref == "" {
		return Type{}, damaged("it has the unknown type %.80q", text)
	}
	return Type{Text: text, Kind: 'r', Ref: ref}, nil
}

func (p *parser) imports(root flat.Table) error {
	m := p.module
	for _, entry := range root.Tables(fieldDependencies) {
		m.Dependencies = append(m.Dependencies, Dependency{
			Name:           flat.Text(entry, dependencyName),
			MinimumVersion: entry.Uint32(dependencyVersion),
			Optional:       entry.Uint32(dependencyFlags)&flagOptional != 0,
		})
	}
	for _, entry := range root.Tables(fieldImports) {
		name := flat.Text(entry, importName)
		signature, err := ParseSignature(flat.Text(entry.Table(importSignature), signatureText))
		if err != nil {
			return damaged("import %.80q: %v", name, err)
		}
		optional := entry.Uint32(importFlags)&flagOptional != 0
		m.Imports = append(m.Imports, Import{name, signature, optional})
	}
	return nil
}

func (p *parser) rodata(root flat.Table) error {
	base := uint64(p.start+int64(len(p.data))+rodataAlignment-1) &^ (rodataAlignment - 1)
	m := p.module
	size := uint64(p.fileSize)
	var total uint64
	for i, entry := range root.Tables(fieldRodata) {
		if at, inline := flat.LocateBytes(entry, rodataInline); at != 0 {
			m.Rodata = append(m.Rodata, Rodata{Offset: p.start + int64(at), Length: int64(len(inline)), Inline: inline})
			continue
		}
		offset := entry.Uint64(rodataOffset)
		length := entry.Uint64(rodataLength)
		if offset >= 1<<56 || length >= 1<<56 {
			return damaged("constant %d has %d bytes at offset %d", i, length, offset)
		}
		if end := base + offset + length; length > 0 && end > size {
			return truncated(p.fileSize, int64(end))
		}
		total += length
		if total > size {
			return damaged("its constants overlap")
		}
		m.Rodata = append(m.Rodata, Rodata{Offset: int64(base + offset), Length: int64(length), External: true})
	}
	return nil
}

func (p *parser) functions(root flat.Table) error {
	signatures := root.Tables(fieldSignatures)
	count := len(root.Vector(fieldDescriptors, descriptorSize)) / descriptorSize
	if count != len(signatures) {
		return damaged("it has %d functions and %d signatures", count, len(signatures))
	}
	for i, entry := range signatures {
		signature, err := ParseSignature(flat.Text(entry, signatureText))
		if err != nil {
			return damaged("function %d: %v", i, err)
		}
		if signature.Variadic() {
			return damaged("function %d is variadic, as only an import can be", i)
		}
		p.module.Functions = append(p.module.Functions,
			&Function{Module: p.module, Index: i, Signature: signature, Attributes: attributes(entry, signatureAttributes)})
	}
	return nil
}

// exports also names every function: by its first export, the debug database or its position.
func (p *parser) exports(root flat.Table) error {
	m := p.module
	for _, entry := range root.Tables(fieldExports) {
		name := flat.Text(entry, exportName)
		index := intField(entry, exportFunction)
		if name == "" || index < 0 || index >= len(m.Functions) {
			return damaged("export %.80q is function %d of %d", name, index, len(m.Functions))
		}
		f := m.Functions[index]
		m.Exports = append(m.Exports, Export{name, f})
		if f.Name == "" {
			f.Name = name
		}
	}
	debug := m.debug()
	for _, f := range m.Functions {
		if f.Name == "" {
			f.Name = flat.Text(f.sourceMap(debug), sourceMapName)
		}
		if f.Name == "" {
			f.Name = fmt.Sprintf("%.80s:%d", m.Name, f.Index)
		}
	}
	return nil
}

func (p *parser) code(root flat.Table) error {
	bytecode := root.Bytes(fieldBytecode)
	if len(bytecode) > maxBytecode {
		return overLimit("bytes of bytecode", len(bytecode), maxBytecode)
	}
	descriptors := root.Vector(fieldDescriptors, descriptorSize)
	total := 0
	for i := range len(descriptors) / descriptorSize {
		f := p.module.Functions[i]
		descriptor := descriptors[i*descriptorSize:]
		offset := int32At(descriptor, descriptorCodeOffset)
		length := int32At(descriptor, descriptorCodeLength)
		total += length
		inRange := offset >= 0 && length >= 0 && offset+length <= len(bytecode)
		if !inRange || total > len(bytecode) {
			return damaged("the code of %.80q is out of range", f.Name)
		}
		d := decoder{
			f:         f,
			code:      bytecode[offset : offset+length],
			slotLimit: int(binary.LittleEndian.Uint16(descriptor[descriptorSlots:])),
			refLimit:  int(binary.LittleEndian.Uint16(descriptor[descriptorRefs:])),
		}
		switch err := d.decode(); {
		case errors.Is(err, errUnknownOpcode): // Releases add these without a new bytecode version.
			return status.Errorf(status.Incompatible,
				"the module is too new, or damaged: %.80q has the %v; compile it with %s", f.Name, err, releases)
		case err != nil:
			return damaged("in %.80q at offset %#x: %v", f.Name, d.start, err)
		}
	}
	return nil
}
