package supervisor

import "io"

// longestBanner bounds what a plugin may print before its handshake.
const longestBanner = 64 << 10

// handshakePattern matches go-plugin's line, also at the end of a banner that has no newline of its own. Its group
// leaves out the fields for TLS and multiplexing: the host asks for neither, and go-plugin panics if it is offered TLS.
var handshakePattern = lazyPattern(`(\d\|\d+\|(?:unix|tcp)\|[^|\n]*(?:\|\w+)?).*\n$`)

// stdoutSink picks the handshake out of a plugin's standard output, and passes on the rest.
type stdoutSink struct {
	printer printer
	// handshake leads to go-plugin. It is nil once that has been given its line, or will get none.
	handshake  io.WriteCloser
	bannerSize int
}

func (s *stdoutSink) take(line string) {
	if s.handshake == nil {
		s.printer.print(line)
		return
	}
	if match := handshakePattern().FindStringSubmatchIndex(line); match != nil {
		s.printer.print(line[:match[0]])
		_, _ = io.WriteString(s.handshake, line[match[2]:match[3]]+"\n") // If nobody reads it, the start has failed already.
		s.endHandshake()
		return
	}
	s.printer.print(line)
	s.bannerSize += len(line)
	if s.bannerSize > longestBanner {
		s.endHandshake()
	}
}

func (s *stdoutSink) pause() bool { return false }

func (s *stdoutSink) needsWholeLine() bool { return false }

func (s *stdoutSink) endHandshake() {
	if s.handshake != nil {
		s.handshake.Close()
		s.handshake = nil
	}
}
