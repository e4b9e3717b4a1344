package flatbuffer

import (
	"encoding/binary"

	"github.com/ireerun/ireerun/core/hal"
)

const headerBytes = 64

// Unwrap returns the FlatBuffer in an executable whose schema has that file identifier, such as "VKE1". Compilers from
// 3.9 on put a header before it. An error has a code, and is fit to return from LoadExecutable.
func Unwrap(data []byte, identifier string) ([]byte, error) {
	if len(data) >= 8 && string(data[4:8]) == identifier {
		return data, nil
	}
	if len(data) < headerBytes || string(data[:4]) != identifier {
		return nil, hal.Errorf(hal.InvalidArgument, "the executable is damaged: it does not start with the identifier %s", identifier)
	}
	if version := binary.LittleEndian.Uint32(data[4:]); version != 0 {
		return nil, hal.Errorf(hal.Incompatible,
			"the executable has header version %d, and only 0 is supported; use a compiler from 3.1 to 3.14", version)
	}
	body := data[headerBytes:]
	size := binary.LittleEndian.Uint64(data[8:])
	if size > uint64(len(body)) {
		return nil, hal.Errorf(hal.InvalidArgument, "the executable is damaged: its header promises %d bytes, and %d follow", size, len(body))
	}
	return body[:size], nil
}
