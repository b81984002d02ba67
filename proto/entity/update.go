package entity

import (
	"math"
	"math/big"
	"slices"
	"strings"

	"trestle/proto/errcode"
)

// named returns every property that an operation names. Those that it removes have a stand-in for a value.
func (op *Op) named() []Property {
	if op.Kind != Update {
		return op.Entity.Properties
	}
	named := slices.Concat(op.Entity.Properties, op.Add)
	for _, name := range op.Remove {
		named = append(named, Property{name, Boolean(false)})
	}
	return named
}

// checkUpdate lets an update name each property once, so the order of its parts doesn't matter.
func (op *Op) checkUpdate() error {
	if count := len(op.Entity.Properties) + len(op.Add); max(count, len(op.Remove)) > MaxProperties {
		return errcode.New(errcode.TooManyProperties,
			"The update gives %d properties and removes %d; the limit is %d of each.", count, len(op.Remove), MaxProperties)
	}
	if err := CheckKeys(op.Entity.PartitionKey, op.Entity.RowKey); err != nil {
		return err
	}
	if err := checkProperties(op.named()); err != nil {
		return err
	}
	for _, p := range op.Add {
		if typ := p.Value.typ; !typ.IsWhole() && typ != TypeDecimal && (typ != TypeDouble || !p.Value.IsFiniteFloat()) {
			return errcode.New(errcode.InvalidInput, "What is added to %q must be an Int32, an Int64, a finite Double or a Decimal.", p.Name)
		}
	}
	return nil
}

// Updated is Merged for changes that also add to properties and remove others.
func (r Rules) Updated(stored, set, add []Property, remove []string) ([]Property, error) {
	if len(add)+len(remove) == 0 {
		return r.Merged(stored, set), nil
	}
	changes := slices.Concat(set, add)
	for i := len(set); i < len(changes); i++ {
		if j := slices.IndexFunc(stored, func(p Property) bool { return r.SameName(p.Name, changes[i].Name) }); j >= 0 {
			var err error
			if changes[i].Value, err = stored[j].plus(changes[i].Value); err != nil {
				return nil, err
			}
		}
	}
	return slices.DeleteFunc(r.Merged(stored, changes), func(p Property) bool {
		return slices.ContainsFunc(remove, func(name string) bool { return r.SameName(name, p.Name) })
	}), nil
}

// plus keeps the property's type. A whole number can be added to any of the four, and any other only to its own.
// Its errors hold no stored value, which the writer may have no right to read.
func (p Property) plus(term Value) (sum Value, err error) {
	var fits bool
	typ := p.Value.typ
	switch {
	case typ.IsWhole() && term.typ.IsWhole():
		n := p.Value.number + term.number
		sum, fits = Value{typ: typ, number: n}, n < p.Value.number == (term.number < 0) && (typ == TypeInt64 || n == int64(int32(n)))
	case typ == TypeDouble && (term.typ.IsWhole() || term.typ == typ):
		if term.typ.IsWhole() {
			term = Double(float64(term.number))
		}
		sum = Double(p.Value.Float() + term.Float())
		fits = math.Abs(sum.Float()) <= math.MaxFloat64
	case typ == TypeDecimal && (term.typ.IsWhole() || term.typ == typ):
		a, b := p.Value.exact(), term.exact()
		sum, fits = ParseDecimal(a.Add(a, b).FloatString(max(p.Value.places(), term.places())))
	default:
		return sum, errcode.New(errcode.TypeMismatch, "The property %q is an %v, to which an %v cannot be added.", p.Name, typ, term.typ)
	}
	if !fits {
		return sum, errcode.New(errcode.NumberOverflow, "The sum does not fit the property %q, which is an %v.", p.Name, typ)
	}
	return sum, nil
}

// exact returns a whole number or a Decimal.
func (v Value) exact() *big.Rat {
	if v.typ.IsWhole() {
		return big.NewRat(v.number, 1)
	}
	exact, _ := new(big.Rat).SetString(v.bytes) // Every Decimal is well formed.
	return exact
}

// places returns the digits after the point of a whole number or a Decimal.
func (v Value) places() int {
	_, fraction, _ := strings.Cut(v.bytes, ".")
	return len(fraction)
}
