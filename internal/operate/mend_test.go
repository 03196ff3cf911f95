package operate

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/routing"
	"spillway/internal/steps"
	"spillway/internal/testkit"
	"spillway/spool/bucket/membucket"
	"spillway/spool/disk/memdisk"
)

// withSteps gives both destinations the same.
func (n *node) withSteps(list string) *routing.Table {
	own := *testkit.Settings[steps.List](n.t, list)
	table := routing.NewTable(nil, []routing.Destination{{Name: "a", Steps: own, QueueSize: 1e6}, {Name: "b", Steps: own, QueueSize: 1e6}}, nil)
	n.Table = func() *routing.Table { return table }
	return table
}

func TestMovedEventsGoThroughTheStepsOfTheirNewDestination(t *testing.T) {
	simulate(t, func(t *testing.T, _ *membucket.Bucket) {
		n := start(t, memdisk.New(), nil)
		table := n.withSteps(`[{drop: true, if: 'n < 3'}, {parse: json, if: 'n > 7', on_error: dead_letter}, {set: {noise: gone}}]`)
		n.write(queueOfA, 0, 10, 100)
		result, err := n.Move(t.Context(), MoveRequest{Selection: queueOfA, To: "b"}, &heard{})
		require.NoError(t, err)
		require.Equal(t, Result{Events: 10, Outcome: Outcome{Filtered: 3, DeadLettered: 2}}, result)
		require.Equal(t, sequence(3, 8, 1), n.numbers(queueOfB))
		require.Equal(t, []int{8, 9}, n.numbers(Selection{Destination: "b", DeadLetters: true}))
		require.Equal(t, `{"n":3,"noise":"gone"}`, testkit.Data(testkit.NewTap(t, n.lane(queueOfB)).TakeAll())[0])
		b := n.stats(queueOfB)
		require.Equal(t, []int64{7, 2, 0, 3, 10}, []int64{b.TakenOver, b.DeadLettered, b.Dropped, table.Destination("b").Filtered, n.stats(queueOfA).HandedOver})
	})
}

func TestDeadLettersThatReturnGetOnlyTheStepsThatMendThem(t *testing.T) {
	simulate(t, func(t *testing.T, _ *membucket.Bucket) {
		n := start(t, memdisk.New(), nil)
		n.withSteps(`[{drop: true}]`)
		n.write(deadOfA, 0, 3, 8)
		request := MoveRequest{Selection: deadOfA, Steps: `[{mask: {fields: noise}}, {set: {env: "${HOME}"}}, {drop: true, if: 'n == 1'}]`, DryRun: true, Show: 2}
		var h heard
		result, err := n.Move(t.Context(), request, &h)
		require.NoError(t, err)
		require.EqualValues(t, 3, result.Events)
		shown := make([]Mending, len(h.items))
		for i, item := range h.items {
			require.NoError(t, json.Unmarshal([]byte(item), &shown[i]))
		}
		require.Equal(t, []Mending{
			{Before: `{"n":0,"noise":"********"}`, After: `{"n":0,"noise":"********","env":"${HOME}"}`},
			{Before: `{"n":1,"noise":"********"}`},
		}, shown)
		require.Zero(t, n.stats(queueOfA).Queued)

		request.DryRun = false
		_, err = n.Move(t.Context(), request, &h)
		require.NoError(t, err)
		require.Equal(t, []int{0, 2}, n.numbers(queueOfA))
		require.Empty(t, n.numbers(deadOfA))

		request.Steps = `[{lookup: {file: mend_test.go, by: n}}]`
		_, err = n.Move(t.Context(), request, &h)
		require.ErrorContains(t, err, "cannot read its files")
	})
}

func TestNothingIsMovedToADestinationWhoseStepsAreNotYetInForce(t *testing.T) {
	simulate(t, func(t *testing.T, _ *membucket.Bucket) {
		n := start(t, memdisk.New(), nil)
		before := routing.NewTable(nil, []routing.Destination{{Name: "a"}}, nil)
		n.Table = func() *routing.Table { return before }
		n.write(queueOfA, 0, 10, 100)
		_, err := n.Move(t.Context(), MoveRequest{Selection: queueOfA, To: "b"}, &heard{})
		require.ErrorContains(t, err, "try again")
		require.Equal(t, sequence(0, 10, 1), n.numbers(queueOfA))
	})
}
