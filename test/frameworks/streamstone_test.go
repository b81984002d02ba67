package frameworks

import (
	"fmt"
	"testing"

	"trestle/client"
	"trestle/test/driver"
)

// An append is one batch: the stream's head, and then a row for each event and one for its id. Streamstone tells a
// concurrent writer from a repeated event by the index at the start of the failure's message.
func streamstone(_ *testing.T, tb table) {
	head := func(version int32) client.Entity {
		return entity("stream", "SS-HEAD", client.Property{Name: "Version", Value: version})
	}
	event := func(version int) client.Entity { return entity("stream", fmt.Sprintf("SS-SE-%010d", version)) }
	id := func(name string) client.Entity { return entity("stream", "SS-UID-"+name) }

	first := tb.write(insert(head(1)), insert(event(1)), insert(id("a")))
	tb.expectRefusal("EntityAlreadyExists", 0, insert(head(1)), insert(event(1)), insert(id("b")))
	second := tb.write(replace(at(first, head(2))), insert(event(2)), insert(id("b")))
	tb.expectRefusal("UpdateConditionNotSatisfied", 0, replace(at(first, head(2))), insert(event(2)), insert(id("c")))

	longest := []driver.Op{replace(at(second, head(51)))}
	for version := 3; version <= 50; version++ {
		longest = append(longest, insert(event(version)), insert(id(fmt.Sprint(version))))
	}
	tb.expectRefusal("EntityAlreadyExists", 98, append(longest, insert(event(51)), insert(id("a")))...)

	slice := "PartitionKey eq 'stream' and (RowKey eq 'SS-HEAD' or (RowKey ge 'SS-SE-0000000002' and RowKey le 'SS-SE-0000001001'))"
	tb.expectPage(client.Query{Filter: slice}, at(second, head(2)), at(second, event(2)))
}
