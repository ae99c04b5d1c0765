package hub

import (
	"errors"
	"fmt"
	"io"

	"github.com/go-faster/jx"
)

// These functions walk JSON in place, so that a list is refused at its limit and not
// after it has been built. Each callback must consume one value.

// document reads all of d's input, which must be one object.
func document(d *jx.Decoder, member func(key []byte) error) error {
	if err := object(d, member); err != nil {
		return err
	}
	if d.Next() != jx.Invalid || !errors.Is(d.Skip(), io.EOF) {
		return errors.New("something follows the object")
	}
	return nil
}

// object skips null members, which count as missing.
func object(d *jx.Decoder, member func(key []byte) error) error {
	members, err := d.ObjIter()
	if err != nil {
		return err
	}
	for members.Next() {
		if d.Next() == jx.Null {
			err = d.Null()
		} else {
			err = member(members.Key())
		}
		if err != nil {
			return fmt.Errorf("%.40s: %w", members.Key(), err)
		}
	}
	return members.Err()
}

// only returns a callback that reads the member with that name, and skips others.
func only(d *jx.Decoder, name string, read func() error) func(key []byte) error {
	return func(key []byte) error {
		if string(key) != name {
			return d.Skip()
		}
		return read()
	}
}

func array(d *jx.Decoder, limit int, element func() error) error {
	elements, err := d.ArrIter()
	if err != nil {
		return err
	}
	for n := 0; elements.Next(); n++ {
		if n == limit {
			return fmt.Errorf("the list is longer than the limit of %d", limit)
		}
		if err := element(); err != nil {
			return err
		}
	}
	return elements.Err()
}
