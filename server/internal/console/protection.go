package console

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/registry"
	"trestle/router"
	"trestle/server/internal/advice"
	"trestle/server/internal/balance"
	"trestle/server/internal/human"
	"trestle/server/internal/monitor"
	"trestle/server/internal/standby"
)

const (
	protectionLifetime = time.Second
	protectionSync     = 2 * time.Second
	shownConsumers     = 100

	// These two are the limits of the alerts TrestleBackupOld and TrestleStandbyBehind.
	backupOldAfter     = 36 * time.Hour
	standbyBehindAfter = time.Minute
	// A follower stores what it has read every 15 seconds, and says so within 10 more.
	followerBehindAfter = 2 * time.Minute
	consumerBehindAfter = time.Minute
	// A scrub is overdue after this many of its periods, and no sooner than leastOverdue.
	overduePeriods, leastOverdue = 2, time.Minute
)

// level is how a finding is to be taken.
type level string

const (
	fine    level = "fine"
	unused  level = "unused"
	unknown level = "unknown"
	warning level = "warning"
	danger  level = "danger"
)

// finding is one line of the page: what it is about, its state in a word or two, and the facts.
type finding struct {
	Subject string `json:"subject"`
	Level   level  `json:"level"`
	State   string `json:"state"`
	Detail  string `json:"detail"`
}

// protectionView says what stands between the cluster and a loss of data.
type protectionView struct {
	Backups   []finding `json:"backups"`
	Standby   []finding `json:"standby"`
	Scrub     []finding `json:"scrub"`
	Consumers []finding `json:"consumers"`
}

func (c *console) describeProtection(ctx context.Context) any {
	return c.protection.Get(ctx, func(ctx context.Context) (*protectionView, time.Duration) {
		var stale error
		var syncing sync.WaitGroup
		syncing.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, protectionSync)
			defer cancel()
			stale = c.Router.Sync(ctx)
		})
		catalog := c.Router.Catalog()
		survey := balance.TakeSurvey(ctx, c.Cluster, catalog)
		syncing.Wait()

		pins, pinsKnown := survey.Pins()
		view := &protectionView{
			Backups:   append([]finding{lastBackup(catalog)}, followers(catalog, pins, pinsKnown)...),
			Standby:   standbys(standby.StatusOf(standby.Control{Router: c.Router}.Site(ctx, false))),
			Scrub:     scrubs(survey.Scrubs(), c.ScrubEvery),
			Consumers: consumers(catalog.AllTables()),
		}
		if stale != nil {
			doubt([][]finding{view.Backups, view.Standby, view.Consumers}, catalog.Revision() > 0)
		}
		return view, protectionLifetime
	})
}

// doubt is for findings from a copy of the catalog that may be old, or that the node has never had.
func doubt(lists [][]finding, everHeard bool) {
	for _, list := range lists {
		for i, f := range list {
			if f.Level == unknown {
				continue
			}
			detail := "This node has not heard from the catalog."
			if everHeard {
				detail = "The catalog does not answer. By this node's copy, which may be old: " + f.Detail
			}
			list[i] = finding{f.Subject, unknown, "unknown", detail}
		}
	}
}

// span rounds a length of time to what a reader cares about.
func span(d time.Duration) string {
	switch {
	case d < time.Second:
		return "under 1s"
	case d < time.Hour:
		return human.Duration(d.Round(time.Second)).String()
	default:
		return human.Duration(d.Round(time.Minute)).String()
	}
}

func utc(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

func dated(t time.Time) string {
	return fmt.Sprintf("%s, %s ago", utc(t), span(time.Since(t)))
}

func lastBackup(catalog *registry.Registry) finding {
	const subject = "Last backup"
	ticks := catalog.Settings().GetLastBackup()
	moment := entity.Ticks(ticks).Time()
	switch age := time.Since(moment); {
	case catalog.Revision() > 0 && catalog.Version() < clusterpb.FourthVersion:
		return finding{subject, unknown, "unknown", `The cluster records backups only after "trestle cluster upgrade".`}
	case catalog.Site().IsStandby():
		return finding{subject, unused, "not here", "A standby can't be backed up. Its primary's console shows the backups."}
	case ticks == 0:
		return finding{subject, warning, "none", `No backup has been recorded. "trestle backup" takes one.`}
	case age < -time.Minute:
		return finding{subject, unknown, "unknown", "Its moment, " + utc(moment) + ", is in the future, so a clock is or was wrong."}
	case age > backupOldAfter:
		return finding{subject, warning, "old", "It has the data as of " + dated(moment) + "."}
	default:
		return finding{subject, fine, "recent", "It has the data as of " + dated(moment) + "."}
	}
}

// followers takes each pin on the journal that is no standby's for that of a "backup --follow".
func followers(catalog *registry.Registry, pins []*clusterpb.Lease, known bool) (found []finding) {
	const subject = "Continuous backup"
	if !known {
		return []finding{{subject, unknown, "unknown", "It can't be seen until every range has a leader."}}
	}
	for _, pin := range pins {
		if pin.Id == catalog.Site().GetHandback().GetPin() || slices.ContainsFunc(catalog.Links(), func(l *clusterpb.Link) bool { return l.Pin == pin.Id }) {
			continue
		}
		stored := entity.Ticks(pin.Since).Time()
		f := finding{subject, fine, "following", "It has the changes up to " + dated(stored) + "."}
		if time.Since(stored) > followerBehindAfter {
			f.Level, f.State = warning, "behind or stopped"
			f.Detail += " Unless it is heard from, the later ones are dropped by " + utc(entity.Ticks(pin.Lapses).Time()) + "."
		}
		found = append(found, f)
	}
	if found == nil {
		return []finding{{subject, unused, "none", `No "trestle backup --follow" is reading the changes.`}}
	}
	return found
}

func standbys(status standby.Status) (found []finding) {
	const subject = "This cluster"
	switch {
	case status.Primary != "":
		f := judgeStandby(status.State, status.Synced, *status.LagSeconds)
		f.Subject, f.Detail = subject, fmt.Sprintf("It is a standby of %s. %s", status.Primary, f.Detail)
		if status.Copied != nil {
			f.Detail += fmt.Sprintf(" It has copied %s so far.", human.Entities(*status.Copied))
		}
		found = append(found, f)
	case status.Successor != "":
		found = append(found, finding{subject, danger, status.Role, fmt.Sprintf("Its standby %s has been promoted in its place.", status.Successor)})
	case status.Role != "primary":
		found = append(found, finding{subject, warning, status.Role, "It takes no writes."})
	case len(status.Links) == 0:
		found = append(found, finding{subject, unused, "none", `It has no standby. "trestle standby link" begins one.`})
	}
	if status.Problem != "" && found != nil {
		found[0].Level, found[0].Detail = danger, found[0].Detail+" The problem: "+status.Problem
	}
	for _, link := range status.Links {
		f := finding{Level: unused, State: link.State, Detail: "No standby has used it."}
		if link.Standby != "" {
			f = judgeStandby(link.State, link.Synced, link.LagSeconds)
			if f.Detail = fmt.Sprintf("Its standby is %s. %s", link.Standby, f.Detail); link.Heard != nil {
				f.Detail += fmt.Sprintf(" It was last heard from %s ago.", span(time.Since(*link.Heard)))
			}
		}
		f.Subject = "Link " + link.ID
		found = append(found, f)
	}
	return found
}

func judgeStandby(state string, synced *time.Time, lagSeconds float64) finding {
	if synced == nil {
		return finding{Level: warning, State: state, Detail: "The lag is unknown until it has a whole copy."}
	}
	lag := time.Duration(lagSeconds * float64(time.Second))
	f := finding{Level: warning, State: state, Detail: fmt.Sprintf("The lag is %s.", span(lag))}
	if state == "following" && lag > standbyBehindAfter {
		f.State = "behind"
	} else if state == "following" {
		f.Level = fine
	}
	return f
}

func scrubs(s balance.Scrubs, every time.Duration) []finding {
	overdue := max(overduePeriods*every, leastOverdue)
	replicas := finding{"Replicas", fine, "agree", fmt.Sprintf("%d of %s have a result from every replica.", s.Compared, human.Count(s.Ranges, "range"))}
	if s.Compared > 0 {
		replicas.Detail += fmt.Sprintf(" The oldest is from %s ago.", span(s.Oldest))
	}
	if s.Running > 0 {
		replicas.Detail += fmt.Sprintf(" Being read now: %s.", human.Count(s.Running, "range"))
	}
	switch {
	case len(s.Differing) > 0:
		replicas.Level, replicas.State = danger, "differ"
		replicas.Detail = fmt.Sprintf("They differ in %s: %s. %s", human.Count(len(s.Differing), "range"), advice.NameFirstRanges(s.Differing), replicas.Detail)
	case s.Oldest > overdue:
		replicas.Level, replicas.State = warning, "overdue"
	case s.Compared < s.Ranges || s.Ranges == 0:
		replicas.Level, replicas.State = unknown, "unknown"
	}
	var files []finding
	for _, n := range s.Files {
		f := finding{"Files of " + n.Node.ShortLabel(), unknown, "unknown", ""}
		switch {
		case !n.Up:
			f.Detail = "The node is down."
		case n.Node.Version < clusterpb.FourthVersion:
			f.Detail = "The node runs an earlier release, which checks none."
		case n.Ago == nil:
			f.Detail = "The first check since the node started has not ended."
		case *n.Ago > overdue:
			f.Level, f.State, f.Detail = warning, "overdue", fmt.Sprintf("The last check ended %s ago.", span(*n.Ago))
		default:
			f.Level, f.State, f.Detail = fine, "checked", fmt.Sprintf("The last check ended %s ago.", span(*n.Ago))
		}
		files = append(files, f)
	}
	slices.SortFunc(files, func(a, b finding) int { return cmp.Compare(a.Subject, b.Subject) })
	return append([]finding{replicas}, files...)
}

// consumers lists those that the history has left behind, then those that only lag, and then counts the rest.
func consumers(tables []*clusterpb.Table) (found []finding) {
	all := monitor.ConsumersByLag(tables)
	if len(all) == 0 {
		return []finding{{"Consumers", unused, "none", "No table's feed has a named consumer."}}
	}
	var lost, behind []finding
	for _, of := range all {
		lag, kept := router.ConsumerLag(of.Consumer), time.Duration(of.Table.Settings.GetHistory())*entity.Tick
		f := finding{fmt.Sprintf("%s/%s/%s", of.Table.Account, of.Table.Name, of.Name), warning, "behind", "It has read up to " + dated(entity.Ticks(of.Time).Time()) + "."}
		switch {
		case lag > kept:
			f.Level, f.State, f.Detail = danger, "past the history", fmt.Sprintf("%s The table keeps changes for only %s.", f.Detail, span(kept))
			lost = append(lost, f)
		case lag > consumerBehindAfter:
			f.Detail += fmt.Sprintf(" The table keeps changes for %s.", span(kept))
			behind = append(behind, f)
		}
	}
	found = slices.Concat(lost, behind)
	current := len(all) - len(found)
	if more := len(found) - shownConsumers; more > 0 {
		found = append(found[:shownConsumers], finding{human.Count(more, "more consumer"), found[shownConsumers].Level, "behind", fmt.Sprintf("Only the first %d are listed.", shownConsumers)})
	}
	if current > 0 {
		found = append(found, finding{human.Count(current, "consumer"), fine, "up to date", fmt.Sprintf("The lag is at most %s.", span(consumerBehindAfter))})
	}
	return found
}
