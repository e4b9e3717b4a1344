// Package lane carries the Python package's requests to its host process. python/src/ireerun/_wire.py is the other side.
//
// A lane serves one caller at a time. It is a window of shared memory, and a bell: sockets or a pipe on which the two
// sides take turns to send one byte. Python gives up a request by dropping its lane, so no request is ever resumed.
//
// A message is little-endian words of 8 bytes: a request's head, then a count of values, then those. Their data lies in
// order in the window's part for data, each value's if there is still room. The rest crosses afterwards, a piece at a time.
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

// The parts of the window. A request outlasts its reply, so Python repeats one by writing only its data.
const (
	requestStart = 0
	replyStart   = 1 << 20
	dataStart    = 2 << 20
	pieceStart   = 4 << 20
	windowSize   = 6 << 20
)

const wordSize = 8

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
	kindArray  // The number is the rank. The dimensions follow.
	kindBytes  // The number is the length.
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

// dataPart is what is left of the window's part for data.
type dataPart []byte

// take returns the place of a value's data, or nil if that comes in pieces.
func (d *dataPart) take(size int) []byte {
	if size > len(*d) {
		return nil
	}
	place := (*d)[:size]
	*d = (*d)[(size+wordSize-1)&^(wordSize-1):]
	return place
}
