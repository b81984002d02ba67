// Package router carries out clients' requests. It checks each, turns it into calls to the ranges that
// hold the table's keys, and merges their answers. It keeps nothing but caches.
//
// Every error that it returns is an *errcode.Error.
//
// # Scans
//
// A table may be made with up to 256 slots, at the price of a seek in each for every chunk of a scan. An open iterator pins
// a block of each level of the store, so a merge of more than 16 slots shares one iterator, and keeps about 2 MiB of rows
// copied ahead.
//
// If a range reads 20,000 rows for its first chunk, the router asks for the rest slot by slot, and the range reads those on
// several cores. Scans take turns of 2 ms, and leave one core free while the node has point reads or writes (package
// datarange).
//
// A get of many entities is a query whose positions are those keys. A count or an aggregate is one whose chunks hold totals
// in place of rows. Each range goes at its own pace, so the token has a position for each, and the groups so far.
//
// For $orderby, each row has an order key: bytes that sort as the row does (order.go). The router merges order keys as it
// does positions. An order key holds the whole value, but an index holds only the first 1,024 bytes. So a range sorts each
// run of such ties as it reads it, and keeps at most 2 MiB (sorter.go). A token can't hold a long value. It holds the
// shortest bound between two pages, with a hash in place of the middle if that is still long. Any entity that begins the
// same way can supply the middle (router/token_ordered.go).
//
// # Transactions
//
//   - Waiting. A request waits for a lock on the leader (datarange/locks.go). A get or a scan waits only for locks that were
//     there when it began, and a read of the past for those up to its moment. A page of one partition needs a view with
//     none. New prepares queue behind whoever is waiting, so nobody starves. Checks share their locks.
//   - No deadlock. A first attempt prepares its parts all at once, and gives up on a lock after 20 ms. Later ones go in the
//     order of the keys, and wait.
//   - A lost router. A leader that has had a lock for half a second asks its router whether it is still at work. If not, or
//     after 10 seconds, it has the decision's range record an abort, unless that has the commit (upkeep/transactions.go).
//   - Decisions are kept for 10 minutes, and for as long as any of their locks is left. An attempt may commit only within a
//     minute of its first lock, by the range's own clock, so none outlives the record of its abort.
//   - Tokens. The decision is stored under the token's hash, and answers a retry. A commit is also recorded with one entity
//     of each other table, since the first may be truncated. A part that finds one there answers with a conflict, and the
//     router then fetches the outcome.
//   - A read transaction gets each entity twice. If none has changed, there was a moment between the two rounds with all of
//     them. Otherwise it runs as a transaction of checks.
//
// # Memory
//
// Each request holds a Room: a loan of memory that lasts until its answer has left. A write's cost follows from its size
// (cost.go). A read's cost is known only afterwards, so a read starts with little room. If its result doesn't fit, it drops
// the result, gives its room back, waits for enough, and reads again. So a small query never waits for a full page's room,
// and no two loans wait for each other. A leader treats other nodes' calls the same way (peers/ranges.go).
//
// gRPC tells a handler a message's size only once it is all in memory. So each connection reads the sizes from the HTTP/2
// frames as they pass (rpc/frames.go), and a large request waits for room before the rest of it is asked for. An answer's
// buffers report when gRPC has written them (answer.go). REST encodes a page as it sends it.
package router
