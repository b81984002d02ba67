package model

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"trestle/client"
)

// Filter is a condition in two forms, which are built side by side: text for a server, and a function for the model.
type Filter struct {
	Text  string
	Match func(client.Entity) bool
	// looseness is how weakly the outermost operator binds: 0 for none or "not", 1 for "and", 2 for "or".
	looseness int
}

// Everything is the blank filter.
var Everything = Filter{Match: func(client.Entity) bool { return true }}

// within returns the text as the operand of an operator, in parentheses only if it needs them.
func (f Filter) within(looseness int) string {
	if f.looseness > looseness {
		return "(" + f.Text + ")"
	}
	return f.Text
}

func not(f Filter) Filter {
	return Filter{"not " + f.within(0), func(e client.Entity) bool { return !f.Match(e) }, 0}
}

func and(a, b Filter) Filter {
	return Filter{a.within(1) + " and " + b.within(1), func(e client.Entity) bool { return a.Match(e) && b.Match(e) }, 1}
}

func or(a, b Filter) Filter {
	return Filter{a.Text + " or " + b.Text, func(e client.Entity) bool { return a.Match(e) || b.Match(e) }, 2}
}

var mirrored = map[string]string{"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}

func comparison(name, operator string, constant any, constantFirst bool) Filter {
	text := name + " " + operator + " " + literal(constant)
	if constantFirst {
		text = literal(constant) + " " + mirrored[operator] + " " + name
	}
	return Filter{Text: text, Match: func(e client.Entity) bool { return holds(lookUp(e, name), operator, constant) }}
}

func literal(constant any) string {
	switch v := constant.(type) {
	case string:
		return client.Quote(v)
	case int64:
		return fmt.Sprintf("%dL", v)
	case float64:
		return strconv.FormatFloat(v, 'e', -1, 64)
	case time.Time:
		return "datetime'" + v.Format(time.RFC3339Nano) + "'"
	case client.GUID:
		return "guid'" + v.String() + "'"
	case []byte:
		return fmt.Sprintf("X'%x'", v)
	default:
		return fmt.Sprint(v)
	}
}

func lookUp(e client.Entity, name string) any {
	switch name {
	case "PartitionKey":
		return e.PartitionKey
	case "RowKey":
		return e.RowKey
	case "Timestamp":
		return e.Timestamp
	default:
		return e.Get(name)
	}
}

// holds is false for a missing value, and for one of another type, except that an Int32 constant widens.
func holds(value any, operator string, constant any) bool {
	if n, ok := constant.(int32); ok {
		switch value.(type) {
		case int64:
			constant = int64(n)
		case float64:
			constant = float64(n)
		}
	}
	if reflect.TypeOf(value) != reflect.TypeOf(constant) {
		return false
	}
	switch v := value.(type) {
	case string:
		return apply(compareUTF16(v, constant.(string)), operator, 0)
	case int32:
		return apply(v, operator, constant.(int32))
	case int64:
		return apply(v, operator, constant.(int64))
	case float64:
		return apply(v, operator, constant.(float64))
	case time.Time:
		return apply(v.Compare(constant.(time.Time)), operator, 0)
	case []byte:
		return apply(bytes.Compare(v, constant.([]byte)), operator, 0)
	default:
		// GUIDs sort as their text does, and so do false and true.
		return apply(fmt.Sprint(v), operator, fmt.Sprint(constant))
	}
}

func apply[T cmp.Ordered](a T, operator string, b T) bool {
	return map[string]bool{"eq": a == b, "ne": a != b, "lt": a < b, "le": a <= b, "gt": a > b, "ge": a >= b}[operator]
}
