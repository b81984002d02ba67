package entity

import (
	"encoding/binary"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"trestle/proto/errcode"
)

// Azure's limits. Lengths of text are in UTF-16 units.
const (
	MaxKeyLength    = 1024
	MaxNameLength   = 255
	MaxStringLength = 32 << 10
	MaxBinaryBytes  = 64 << 10
	MaxProperties   = 252
	MaxEntityBytes  = 1 << 20

	minTableNameLength = 3
	maxTableNameLength = 63
)

func utf16Length(text string) int {
	// Most text is ASCII, which is counted eight bytes at a time.
	length := 0
	for len(text) >= 8 && binary.LittleEndian.Uint64([]byte(text[:8]))&0x8080808080808080 == 0 {
		text, length = text[8:], length+8
	}
	for _, r := range text {
		length += utf16.RuneLen(r)
	}
	return length
}

// Size returns the entity's size in bytes by Azure's formula.
func (e *Entity) Size() int {
	size := 4 + 2*(utf16Length(e.PartitionKey)+utf16Length(e.RowKey))
	for _, p := range e.Properties {
		size += 8 + 2*utf16Length(p.Name) + p.Value.size()
	}
	return size
}

func (v Value) size() int {
	switch size := types[v.typ].size; v.typ {
	case TypeString:
		return size + 2*utf16Length(v.bytes)
	case TypeBinary:
		return size + len(v.bytes)
	default:
		return size
	}
}

// Check reports the first limit that the entity breaks.
func (e *Entity) Check() error {
	if err := CheckKeys(e.PartitionKey, e.RowKey); err != nil {
		return err
	}
	if err := e.checkCount(); err != nil {
		return err
	}
	if err := checkProperties(e.Properties); err != nil {
		return err
	}
	return e.CheckTotals()
}

func checkProperties(properties []Property) error {
	seen := make(map[string]bool, len(properties))
	for _, p := range properties {
		if err := checkPropertyName(p.Name); err != nil {
			return err
		}
		if seen[p.Name] {
			return errcode.New(errcode.DuplicatePropertiesSpecified, "The property %q is given more than once.", p.Name)
		}
		seen[p.Name] = true
		if err := p.CheckValue(); err != nil {
			return err
		}
	}
	return nil
}

// CheckTotals checks the limits that a merge of two valid entities can break.
// Unlike Check it uses no Unicode tables, so replicas built with different Go versions agree on it.
func (e *Entity) CheckTotals() error {
	if err := e.checkCount(); err != nil {
		return err
	}
	if size := e.Size(); size > MaxEntityBytes {
		return errcode.New(errcode.EntityTooLarge, "The entity would take %d bytes; the limit is %d (1 MiB).", size, MaxEntityBytes)
	}
	return nil
}

func (e *Entity) checkCount() error {
	if count := len(e.Properties); count > MaxProperties {
		return errcode.New(errcode.TooManyProperties,
			"The entity would have %d properties besides its keys and Timestamp; the limit is %d.", count, MaxProperties)
	}
	return nil
}

// CheckKeys reports whether the two keys could name an entity.
func CheckKeys(partitionKey, rowKey string) error {
	if err := checkKey(PartitionKey, partitionKey); err != nil {
		return err
	}
	return checkKey(RowKey, rowKey)
}

func checkKey(name, key string) error {
	if !utf8.ValidString(key) {
		return errcode.New(errcode.InvalidInput, "The %s is not valid UTF-8.", name)
	}
	if length := utf16Length(key); length > MaxKeyLength {
		return errcode.New(errcode.OutOfRangeInput, "The %s has %d characters; the limit is %d.", name, length, MaxKeyLength)
	}
	for _, r := range key {
		if unicode.IsControl(r) || r == '/' || r == '\\' || r == '#' || r == '?' {
			return errcode.New(errcode.OutOfRangeInput,
				`The %s holds %q; keys cannot hold / \ # ? or control characters.`, name, r)
		}
	}
	return nil
}

// MaxIndexes is the most indexes that a table may have.
const MaxIndexes = MaxProperties

func checkPropertyName(name string) error {
	if name == PartitionKey || name == RowKey || name == Timestamp {
		return errcode.New(errcode.PropertyNameInvalid, "%s is a system property, and cannot be given as an ordinary one.", name)
	}
	return CheckName(name)
}

// CheckName applies C#'s rules for identifiers, as Azure does. It allows the names of the system properties.
func CheckName(name string) error {
	switch length := utf16Length(name); {
	case length == 0:
		return errcode.New(errcode.PropertyNameInvalid, "A property's name is empty.")
	case length > MaxNameLength:
		return errcode.New(errcode.PropertyNameTooLong,
			"The property name that starts %.40q has %d characters; the limit is %d.", name, length, MaxNameLength)
	}
	for i, r := range name {
		if !IsNameStart(r) && (i == 0 || !IsNamePart(r)) {
			return errcode.New(errcode.PropertyNameInvalid,
				"The property name %q cannot have %q there: use letters, digits and _, and start with a letter or _.", name, r)
		}
	}
	return nil
}

// IsNameStart reports whether a property's name may start with r.
func IsNameStart(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.Is(unicode.Nl, r) }

// IsNamePart reports whether a property's name may go on with r.
func IsNamePart(r rune) bool {
	return IsNameStart(r) || unicode.In(r, unicode.Nd, unicode.Pc, unicode.Mn, unicode.Mc, unicode.Cf)
}

// CheckValue reports whether the property's value is one that could be stored.
func (p Property) CheckValue() error {
	switch v := p.Value; {
	case v.typ == 0:
		return errcode.New(errcode.InvalidInput, "The property %q has no value.", p.Name)
	case v.typ == TypeString && !utf8.ValidString(v.bytes):
		return errcode.New(errcode.InvalidInput, "The property %q is not valid UTF-8.", p.Name)
	case v.typ == TypeString && len(v.bytes) > MaxStringLength && utf16Length(v.bytes) > MaxStringLength:
		return errcode.New(errcode.PropertyValueTooLarge,
			"The property %q has %d UTF-16 characters; the limit is %d (64 KiB).", p.Name, utf16Length(v.bytes), MaxStringLength)
	case v.typ == TypeBinary && len(v.bytes) > MaxBinaryBytes:
		return errcode.New(errcode.PropertyValueTooLarge,
			"The property %q has %d bytes; the limit is %d (64 KiB).", p.Name, len(v.bytes), MaxBinaryBytes)
	case !v.wellFormed():
		return errcode.New(errcode.InvalidInput, "The property %q is not a valid %v.", p.Name, v.typ)
	case v.typ == TypeDateTime && (v.Ticks() < MinTicks || v.Ticks() > MaxTicks):
		return errcode.New(errcode.OutOfRangeInput, "The property %q must be a time in the years 1601 to 9999.", p.Name)
	}
	return nil
}

// CheckTableName reports whether a table could have the given name.
// Its messages open with Azure's words, by which the Python SDK knows to raise a ValueError.
func CheckTableName(name string) error {
	for i, r := range name {
		letter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		if digit := '0' <= r && r <= '9'; !letter && (i == 0 || !digit) {
			return errcode.New(errcode.InvalidResourceName, "The specified resource name contains invalid characters. "+
				"The table name %.80q cannot have %q there: use ASCII letters and digits, and start with a letter.", name, r)
		}
	}
	if len(name) < minTableNameLength || len(name) > maxTableNameLength {
		return errcode.New(errcode.OutOfRangeInput, "The specified resource name length is not within the permissible limits. "+
			"The table name %.80q has %d characters; it needs %d to %d.", name, len(name), minTableNameLength, maxTableNameLength)
	}
	if strings.EqualFold(name, "tables") {
		return errcode.New(errcode.InvalidResourceName, "The table name %q is reserved.", name)
	}
	return nil
}

var accountName = regexp.MustCompile(`^[a-z0-9]{3,24}$`)

// IsAccountName applies Azure's rule, which some of its SDKs rely on.
func IsAccountName(name string) bool { return accountName.MatchString(name) }
