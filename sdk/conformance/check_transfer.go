package conformance

import (
	"fmt"

	"github.com/ireerun/ireerun/internal/rawdevice"
)

// large is past the sizes at which drivers tend to split a transfer or change their method.
const large = 5<<20 + 12

func transferChecks() []check {
	return []check{
		{"memory/round-trip", "buffers of any size keep what is copied into them, and no two share a byte", checkRoundTrip},
		{"fill/patterns", "a Fill repeats its pattern of 1, 2 or 4 bytes over its target, and writes nothing else", checkFills},
		{"fill/large", "a Fill of any length repeats its pattern to the end", checkLargeFills},
		{"copy/alignments", "a Copy moves exactly its bytes, at any offset and length", checkCopies},
		{"copy/large", "a Copy of any length moves all its bytes, also within one buffer", checkLargeCopies},
		{"copy/from-host", "a Copy can read any host memory, including some that Pin never saw", checkUpdates},
		{"order/barriers", "a transfer after a Barrier sees the effects of all those before it", checkTransferBarriers},
		{
			"order/submissions",
			"Execute returns only when all its effects are complete, so the next submission sees them",
			checkSubmissions,
		},
		{"order/many-commands", "a submission may hold any number of commands", checkManyCommands},
	}
}

func checkRoundTrip(s *session) {
	for i, size := range []int{1, 3, 64, 255, 4096, 65537, large, large, 2} {
		s.buffer(fmt.Sprintf("buffer %d", i), size)
	}
	s.compare("writing each buffer and reading it back")
}

func patterns() [][]byte {
	return [][]byte{{0}, {0x87}, {0x23, 0xab}, {0, 0xcd}, {0x01, 0x23, 0x45, 0xfe}, {0, 0, 0, 0x80}}
}

func checkFills(s *session) {
	target := s.buffer("target", 1024)
	for _, pattern := range patterns() {
		for _, offset := range []int{0, 1, 2, 3, 64} {
			for _, count := range []int{1, 2, 3, 5, 16, 129} {
				s.scramble(target)
				s.verify(fill(target.at(offset*len(pattern), count*len(pattern)), pattern...))
			}
		}
	}
}

func checkLargeFills(s *session) {
	target := s.buffer("target", large+8)
	for _, pattern := range patterns() {
		s.verify(fill(target.at(4, large), pattern...))
	}
}

func checkCopies(s *session) {
	source, target := s.buffer("source", 2048), s.buffer("target", 2048)
	for _, offsets := range [][2]int{{0, 0}, {1, 0}, {0, 1}, {3, 7}, {4, 8}, {64, 256}} {
		for _, length := range []int{1, 2, 3, 4, 7, 16, 63, 64, 65, 1025} {
			s.scramble(target)
			s.verify(copyTo(target.at(offsets[1], length), source.at(offsets[0], length)))
		}
	}
	s.verify(copyTo(target.all(), source.all()))
}

func checkLargeCopies(s *session) {
	source, target := s.buffer("source", large), s.buffer("target", large+2)
	s.verify(copyTo(target.at(1, large), source.all()))
	s.verify(copyTo(source.at(0, large/2), source.at(large/2, large/2)))
}

func checkUpdates(s *session) {
	target := s.buffer("target", 128<<10)
	for i, length := range []int{1, 3, 4, 64, 1000, 64<<10 + 1} {
		s.verify(update(target.at(i, length), noise(uint64(100+i), length)))
	}
}

func checkTransferBarriers(s *session) {
	const size = 1 << 20
	a, b, c := s.buffer("a", size), s.buffer("b", size), s.buffer("c", size)
	var commands []command
	for i := range 8 {
		// Short commands depend on the ends of long ones, so they would overtake them if they could.
		commands = append(commands,
			fill(a.all(), byte(i), 1, 2, 3), barrier,
			copyTo(c.at(8*i, 4), a.at(size-4, 4)), copyTo(b.all(), a.all()), barrier,
			fill(a.at(size-4, 4), 0xee), copyTo(c.at(8*i+4, 4), b.at(size-4, 4)), barrier)
	}
	s.verify(commands...)
}

func checkSubmissions(s *session) {
	const steps, size = 200, 4096
	chain := s.buffer("chain", (steps+1)*size)
	var last rawdevice.Work
	for i := range steps {
		step := copyTo(chain.at((i+1)*size, size), chain.at(i*size, size))
		last = s.submit(s.ctx, s.record(step), last)
		step.apply(nil)
	}
	s.must("running a chain of copies", last.Wait(s.ctx))
	s.compare(fmt.Sprintf("%d submissions that each copy what the one before wrote", steps))
}

func checkManyCommands(s *session) {
	const count = 5000
	target := s.buffer("target", 2*count)
	var commands []command
	for i := range count {
		commands = append(commands, fill(target.at(2*i, 2), byte(i), byte(i>>8)))
	}
	s.verify(commands...)
}
