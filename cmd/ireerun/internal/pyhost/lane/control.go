package lane

import "encoding/binary"

// orderSize is that of an order's four words.
const orderSize = 4 * wordSize

const (
	orderOpen = 1
	orderDrop = 2
)

// Order is what Python says on the host's standard input, which ends when the host is to exit.
type Order struct {
	ID ID
	// Opened is the new lane of that name. If it is nil, Python has dropped that lane.
	Opened *Lane
}

// rawOrder is an order as it crosses. Only Windows uses bell and window.
type rawOrder struct{ what, id, bell, window uint64 }

func parseOrder(data *[orderSize]byte) rawOrder {
	return rawOrder{
		what:   binary.LittleEndian.Uint64(data[0*wordSize:]),
		id:     binary.LittleEndian.Uint64(data[1*wordSize:]),
		bell:   binary.LittleEndian.Uint64(data[2*wordSize:]),
		window: binary.LittleEndian.Uint64(data[3*wordSize:]),
	}
}

// Next waits for an order. It returns io.EOF once Python has hung up.
func (c *Control) Next() (Order, error) {
	for {
		order, bell, err := c.read()
		if err != nil {
			return Order{}, err
		}
		switch order.what {
		case orderDrop:
			return Order{ID: ID(order.id)}, nil
		case orderOpen:
			opened, err := c.open(order, bell)
			if err == nil {
				return Order{ID: ID(order.id), Opened: opened}, nil
			}
		default:
			return Order{}, errMalformed
		}
	}
}

// refusal is the host's first word on a lane that it cannot serve. On any other it is bellMessage.
func refusal(cause error) []byte { return append([]byte{bellError}, cause.Error()...) }
