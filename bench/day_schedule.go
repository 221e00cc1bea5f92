package main

import (
	"math/rand/v2"
	"time"
)

const (
	dayAgents = 50
	dayTurns  = 30

	shortestAnswer, longestAnswer = 4 * time.Second, 20 * time.Second
	shortestLull, longestLull     = 5 * time.Second, 10 * time.Second
)

// fault is a kind of incident.
type fault string

const (
	throttling    fault = "throttling"
	outage        fault = "outage"
	emptyAccount  fault = "emptied account"
	cutStreams    fault = "cut streams"
	cutArguments  fault = "cut arguments"
	deploy        fault = "deploy"
	temporalStall fault = "stall of Temporal"
)

// isOneSided is true of the faults that only one provider has. Both have the others.
func (f fault) isOneSided() bool { return f == outage || f == emptyAccount }

// role tells a contender's two providers apart.
type role int

const (
	primary role = iota
	backup
)

// episode is one incident of a day.
type episode struct {
	fault         fault
	start, length time.Duration
	at            role // for a one-sided fault
}

func (e episode) String() string {
	if e.fault.isOneSided() {
		return string(e.fault) + [...]string{primary: " at the primary", backup: " at the backup"}[e.at]
	}
	return string(e.fault)
}

// schedule is a day: everything that is the same for each contender.
type schedule struct {
	seed     uint64
	episodes []episode
}

// newSchedule puts the incidents in a random order, with a lull before each. They end sooner
// than an agent can, so every agent meets them all.
func newSchedule(seed uint64) schedule {
	episodes := []episode{
		{fault: throttling, length: 45 * time.Second},
		{fault: outage, length: 2 * time.Minute},
		{fault: emptyAccount, length: 30 * time.Second},
		{fault: cutStreams, length: 30 * time.Second},
		{fault: cutArguments, length: 20 * time.Second},
		{fault: deploy},
		{fault: temporalStall, length: 30 * time.Second},
	}
	rng := rand.New(rand.NewPCG(seed, 0))
	rng.Shuffle(len(episodes), func(i, j int) { episodes[i], episodes[j] = episodes[j], episodes[i] })
	now, inUse := time.Duration(0), primary
	for i := range episodes {
		e := &episodes[i]
		e.start = now + shortestLull + time.Duration(rng.Int64N(int64(longestLull-shortestLull))).Truncate(time.Second)
		now = e.start + e.length
		// The first of these moves the agents to the backup, so the second would miss them at the primary.
		if e.fault.isOneSided() {
			e.at, inUse = inUse, backup
		}
	}
	return schedule{seed, episodes}
}

// faultAt returns what is wrong with a provider at this time of the day, if anything.
func (s schedule) faultAt(now time.Duration, at role) fault {
	for _, e := range s.episodes {
		elsewhere := e.fault.isOneSided() && e.at != at
		if e.start <= now && now < e.start+e.length && !elsewhere {
			return e.fault
		}
	}
	return ""
}

// turnID names one reply of one agent. Turns count from 1.
type turnID struct{ agent, turn int }

// answerTime gives every agent the same evenly spaced times, in an order of its own.
func (s schedule) answerTime(id turnID) time.Duration {
	rank := rand.New(rand.NewPCG(s.seed, uint64(1+id.agent))).Perm(dayTurns)[id.turn-1]
	return shortestAnswer + (longestAnswer-shortestAnswer)*time.Duration(rank)/(dayTurns-1)
}

// isCut picks the answers that a cutting incident spoils: three in ten. It depends on how often
// the turn has been bought, and not on the order of requests, so no contender is luckier than another.
func (s schedule) isCut(id turnID, bought int) bool {
	return rand.New(rand.NewPCG(s.seed, uint64(id.agent<<32|id.turn<<16|bought))).Float64() < 0.3
}
