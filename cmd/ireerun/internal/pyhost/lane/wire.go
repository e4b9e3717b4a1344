// Package lane carries the Python package's requests to its host process. python/src/ireerun/_wire.py is the other side.
//
// A lane serves one caller at a time. It is a window of shared memory, and a bell: a socket or a pipe on which the two
// sides take turns to send one byte. Python gives up a request by dropping its lane, so no request is ever resumed.
//
// A message lies at the window's start: a head, then values, all in little-endian words of 8 bytes. A value's data
// follows it if that ends by inlineEnd. All other data crosses afterwards, in order, a piece at a time.
//
//	Python                        host
//	bellMessage, a request   ->
//	                         <-   bellPiece        for each piece of the request
//	bellPiece, the piece     ->
//	                         <-   bellMessage, the reply; or bellLongMessage, and then:
//	bellPiece                ->
//	                         <-   bellPiece        with each piece of the reply, and at last bellMessage
//
// At any of its turns the host may end the request with bellError, and a message that holds the error.
package lane

import "time"

// Protocol is the version of all that Python and its host say to each other. Both come from one wheel, so it may change freely.
const Protocol = 1

// The layout of the window.
const (
	inlineEnd  = 2 << 20
	messageEnd = 3 << 20
	pieceSize  = 2 << 20
	windowSize = messageEnd + pieceSize

	wordSize = 8
)

const (
	bellMessage     = 'M'
	bellLongMessage = 'L'
	bellPiece       = 'P'
	bellError       = 'E'
)

// A value begins with three words: one of these kinds, an element type, and a number.
const (
	kindNone   = iota
	kindInt    // The number is the value.
	kindFloat  // The number is the value's bits, as a float64.
	kindArray  // The number is the rank. The dimensions and the data follow.
	kindBytes  // The number is the length. The data follows.
	kindList   // The number is how many values follow.
	kindHandle // The number is an ID.
)

// ID names a lane, or something that the host holds for Python. Python picks it, and never uses one twice.
type ID int64

// Head is the start of a request.
type Head struct {
	Operation int
	// Target is what the operation works on, and Made is the name of what it makes.
	Target, Made ID
	// Function is an index among those of the target.
	Function int
	// Timeout is zero if there is none.
	Timeout time.Duration
	// Released are those that Python has let go of since its last request.
	Released []ID
}

func padded(size int) int { return (size + wordSize - 1) &^ (wordSize - 1) }
