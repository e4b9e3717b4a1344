package gpu

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/flatbuffer"
)

// container is an executable as the compiler writes it. HIP's and CUDA's schemas are the same in all but names.
type container struct {
	// images are slices of the executable's data.
	images  [][]byte
	exports []containerExport
}

type containerExport struct {
	// Export's SharedMemory is only the part that a launch must ask for.
	hal.Export
	image int
}

// The fields of the schema's tables.
const (
	rootExports, rootModules = 0, 1
	moduleImage              = 0
)

const (
	exportModule = iota
	exportName
	exportBlock
	exportSharedMemory
	exportConstants
	exportBindings
)

// maxEntries bounds the exports, and the images, of an executable.
const maxEntries = 1 << 16

func damaged(format string, args ...any) error {
	return hal.Errorf(hal.InvalidArgument, "the GPU executable is damaged: "+format, args...)
}

func parseContainer(data []byte, magic string) (*container, error) {
	data, err := flatbuffer.Unwrap(data, magic)
	if err != nil {
		return nil, err
	}
	reader := flatbuffer.NewReader(data)
	root := reader.Root()
	for _, field := range []int{rootModules, rootExports} {
		const offsetBytes = 4
		if count := len(root.Vector(field, offsetBytes)) / offsetBytes; count > maxEntries {
			return nil, damaged("it lists %d exports or images, and the limit is %d", count, maxEntries)
		}
	}
	c := &container{}
	for _, module := range root.Tables(rootModules) {
		c.images = append(c.images, module.Bytes(moduleImage))
	}
	for _, export := range root.Tables(rootExports) {
		c.exports = append(c.exports, readExport(export))
	}
	if err := reader.Err(); err != nil {
		return nil, damaged("%v", err)
	}
	// Tables that share one long image would multiply the memory that loading needs.
	if c.contentBytes() > len(data) {
		return nil, damaged("its names and images overlap")
	}
	return c, c.check()
}

func readExport(table flatbuffer.Table) containerExport {
	const bindingBytes, blockBytes = 8, 12
	export := containerExport{
		image: int(table.Uint32(exportModule)),
		Export: hal.Export{
			Name:         string(table.Bytes(exportName)),
			Bindings:     len(table.Vector(exportBindings, bindingBytes)) / bindingBytes,
			Constants:    int(table.Uint32(exportConstants)),
			SharedMemory: int64(table.Uint32(exportSharedMemory)),
		},
	}
	if block := table.Struct(exportBlock, blockBytes); block != nil {
		for axis := range export.Block {
			export.Block[axis] = binary.LittleEndian.Uint32(block[4*axis:])
		}
	}
	return export
}

// contentBytes returns the size of all the images and names.
func (c *container) contentBytes() int {
	size := 0
	for _, image := range c.images {
		size += len(image)
	}
	for _, export := range c.exports {
		size += len(export.Name)
	}
	return size
}

func (c *container) check() error {
	for i, image := range c.images {
		if len(image) == 0 {
			return damaged("image %d is empty", i)
		}
		if isELF(image) && !elfIsWhole(image) {
			return damaged("image %d is an ELF file that refers past its %d bytes", i, len(image))
		}
	}
	for i, export := range c.exports {
		switch {
		case export.Name == "" || strings.ContainsRune(export.Name, 0):
			return damaged("export %d has no valid name", i)
		case export.image >= len(c.images):
			return damaged("export %q is in image %d of %d", export.Name, export.image, len(c.images))
		case min(export.Block[0], export.Block[1], export.Block[2]) == 0:
			return damaged("export %q has no block size", export.Name)
		}
	}
	return nil
}

// isELF reports whether an image starts as an ELF file does.
func isELF(image []byte) bool { return bytes.HasPrefix(image, []byte("\x7fELF")) }

// elfIsWhole reports whether an ELF file's tables and sections lie within it. The library is given no length, and
// works one out from these.
func elfIsWhole(image []byte) bool {
	const fileHeaderBytes, sectionHeaderBytes, noBits = 64, 64, 8
	if len(image) < fileHeaderBytes {
		return false
	}
	u16 := func(at uint64) uint64 { return uint64(binary.LittleEndian.Uint16(image[at:])) }
	u64 := func(at uint64) uint64 { return binary.LittleEndian.Uint64(image[at:]) }
	within := func(offset, length uint64) bool {
		return offset <= uint64(len(image)) && length <= uint64(len(image))-offset
	}
	programHeaders := u64(32)
	programHeadersBytes := u16(54) * u16(56)
	if !within(programHeaders, programHeadersBytes) {
		return false
	}
	sections := u64(40)
	stride := u16(58)
	count := u16(60)
	headersTooShort := count > 0 && stride < sectionHeaderBytes
	if headersTooShort || !within(sections, stride*count) {
		return false
	}
	for at := sections; at < sections+stride*count; at += stride {
		kind := binary.LittleEndian.Uint32(image[at+4:])
		offset := u64(at + 24)
		size := u64(at + 32)
		if kind != noBits && !within(offset, size) {
			return false
		}
	}
	return true
}
