package aggregate

import (
	"errors"
	"math/big"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// ErrMalformed is the error for groups that this package did not encode. They may have come from a client, in a token.
var ErrMalformed = errors.New("the groups are malformed")

// maxUnitsBytes holds the sum of any number of Decimals, in units of the last place that one can have.
const maxUnitsBytes = 48

// Proto returns the groups in the form that Merge takes.
func (g *Groups) Proto() *clusterpb.Groups {
	if !g.fits() {
		return &clusterpb.Groups{TooMany: true}
	}
	encoded := &clusterpb.Groups{Groups: make([]*clusterpb.Groups_Group, 0, len(g.bySortKey))}
	for _, from := range g.bySortKey {
		to := &clusterpb.Groups_Group{Key: encodeValue(from.key), Count: from.count, Cells: make([]*clusterpb.Groups_Cell, len(from.cells))}
		for i, c := range from.cells {
			s := &c.sum
			to.Cells[i] = &clusterpb.Groups_Cell{
				Extreme: encodeValue(c.extreme), Numbers: s.numbers, Decimals: s.decimals, Floats: s.floats,
				Places: uint32(s.places), Float: s.float, FloatError: s.floatError,
			}
			if s.numbers > s.floats {
				to.Cells[i].Units, _ = s.units().GobEncode() // It cannot fail.
			}
		}
		encoded.Groups = append(encoded.Groups, to)
	}
	return encoded
}

// Merge adds the groups of other entities, which may be nil.
func (g *Groups) Merge(other *clusterpb.Groups) error {
	g.tooMany = g.tooMany || other.GetTooMany()
	for _, from := range other.GetGroups() {
		key, err := decodeValue(from.Key)
		if err != nil || len(from.Cells) != len(g.columns) {
			return ErrMalformed
		}
		if !g.fits() {
			break
		}
		into := g.groupOf(key)
		into.count += from.Count
		for i, c := range from.Cells {
			extreme, err := decodeValue(c.Extreme)
			if err != nil || into.cells[i].sum.merge(c) != nil {
				return ErrMalformed
			}
			if extreme.Type() != 0 {
				g.offer(&into.cells[i], g.columns[i].function, extreme)
			}
		}
	}
	return nil
}

func (s *sum) merge(c *clusterpb.Groups_Cell) error {
	s.numbers, s.decimals, s.floats = s.numbers+c.Numbers, s.decimals+c.Decimals, s.floats+c.Floats
	s.addFloat(c.Float)
	if s.floatError += c.FloatError; len(c.Units) == 0 {
		return nil
	}
	units := new(big.Int)
	if len(c.Units) > maxUnitsBytes || c.Places > entity.MaxDecimalDigits || units.GobDecode(c.Units) != nil {
		return ErrMalformed
	}
	if units.IsInt64() {
		s.addSmall(units.Int64(), int(c.Places))
	} else {
		s.addLarge(units, int(c.Places))
	}
	return nil
}

func encodeValue(v entity.Value) []byte {
	if v.Type() == 0 {
		return nil
	}
	return entity.EncodeProperties([]entity.Property{{Value: v}})
}

func decodeValue(encoded []byte) (none entity.Value, err error) {
	properties, err := entity.DecodeProperties(encoded)
	if err != nil || len(properties) == 0 {
		return none, err
	}
	return properties[0].Value, properties[0].CheckValue()
}
