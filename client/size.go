package client

import (
	"time"
	"unicode/utf16"
)

// Limits on an entity.
const (
	// MaxEntityBytes bounds its [Entity.Size].
	MaxEntityBytes = 1 << 20
	// MaxProperties does not count the keys and Timestamp.
	MaxProperties = 252
)

// Size returns the entity's size in bytes by Azure's formula, which is what [MaxEntityBytes] limits.
// It fails if a property has a type that cannot be stored.
func (e Entity) Size() (int, error) {
	size := 4 + 2*(utf16Length(e.PartitionKey)+utf16Length(e.RowKey))
	for _, p := range e.Properties {
		size += 8 + 2*utf16Length(p.Name)
		switch v := p.Value.(type) {
		case string:
			size += 4 + 2*utf16Length(v)
		case []byte:
			size += 4 + len(v)
		case GUID, Decimal:
			size += 16
		case DateTimeOffset:
			size += 10
		case int, int64, float64, time.Time:
			size += 8
		case int32, float32:
			size += 4
		case bool:
			size++
		default:
			return 0, invalid("InvalidValueType", "The property %q has type %T, which cannot be stored.", p.Name, v)
		}
	}
	return size, nil
}

func utf16Length(text string) (length int) {
	for _, r := range text {
		length += utf16.RuneLen(r)
	}
	return length
}
