package tool

import (
	"io"
	"runtime"
	"strings"
)

// The compiler can print a whole module with each error. The first error is at the start, and a crash is at the end.
const (
	headBytes = 256 << 10
	tailBytes = 32 << 10
)

// excerpt keeps the start and the end of what is written to it, and passes all of it to log.
type excerpt struct {
	log        io.Writer
	head, tail []byte
	cut        bool
}

func (e *excerpt) Write(data []byte) (int, error) {
	if e.log != nil {
		_, _ = e.log.Write(data) // A closed log must not stop the tool.
	}
	room := min(len(data), headBytes-len(e.head))
	e.head = append(e.head, data[:room]...)
	e.tail = append(e.tail, data[room:]...)
	if excess := len(e.tail) - tailBytes; excess > 0 {
		e.tail = e.tail[excess:]
		e.cut = true
	}
	return len(data), nil
}

func (e *excerpt) String() string {
	text := string(e.head) + string(e.tail)
	if e.cut {
		text = string(e.head) + "\n...\n" + string(e.tail)
	}
	if runtime.GOOS == "windows" {
		text = strings.ReplaceAll(text, "\r\n", "\n")
	}
	return text
}
