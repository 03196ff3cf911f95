package essource

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/elastic/go-elasticsearch/v7"
	"github.com/elastic/go-elasticsearch/v7/esutil"
	"github.com/opensearch-project/opensearch-go/v2"
	"github.com/opensearch-project/opensearch-go/v2/opensearchutil"
	"github.com/stretchr/testify/require"

	"spillway/gateway/sourcetest"
)

// elasticClient sends with Elastic's bulk indexer.
type elasticClient struct {
	*elasticsearch.Client
	transport *http.Transport
}

func dialElastic(config elasticsearch.Config) (elasticClient, error) {
	transport := &http.Transport{}
	config.Transport = transport
	client, err := elasticsearch.NewClient(config)
	return elasticClient{client, transport}, err
}

func (c elasticClient) index(ctx context.Context, items ...esutil.BulkIndexerItem) (esutil.BulkIndexerStats, error) {
	indexer, err := esutil.NewBulkIndexer(esutil.BulkIndexerConfig{Client: c.Client, Index: "logs", Pipeline: "p", NumWorkers: 1})
	if err != nil {
		return esutil.BulkIndexerStats{}, err
	}
	for _, item := range items {
		err = errors.Join(err, indexer.Add(ctx, item))
	}
	err = errors.Join(err, indexer.Close(ctx))
	return indexer.Stats(), err
}

func (c elasticClient) Send(ctx context.Context, events [][]byte) error {
	var items []esutil.BulkIndexerItem
	for _, e := range events {
		items = append(items, esutil.BulkIndexerItem{Action: "create", Body: bytes.NewReader(e)})
	}
	if stats, err := c.index(ctx, items...); int(stats.NumCreated) != len(events) {
		return errors.Join(err, fmt.Errorf("%+v", stats))
	}
	return nil
}

func (c elasticClient) Close() error {
	c.transport.CloseIdleConnections()
	return nil
}

func TestKeepsWhatElasticsClientSawAcknowledged(t *testing.T) {
	t.Parallel()
	sourcetest.Contract(t, sourcetest.Protocol{Source: "type: elasticsearch", Dial: func(_ context.Context, addr string) (sourcetest.Client, error) {
		return dialElastic(elasticsearch.Config{Addresses: []string{"http://" + addr}})
	}})
}

func TestElasticsBulkIndexer(t *testing.T) {
	r := start(t, "tokens: [secret]")
	client, err := dialElastic(elasticsearch.Config{Addresses: []string{r.URL}, Username: "elastic", Password: "secret", CompressRequestBody: true})
	require.NoError(t, err)
	defer client.Close()
	var refused string
	stats, err := client.index(t.Context(),
		esutil.BulkIndexerItem{Action: "index", DocumentID: "1", Index: "own", Routing: "r", Body: strings.NewReader(`{"n":1}`)},
		esutil.BulkIndexerItem{Action: "create", Body: strings.NewReader(`{"n":`), OnFailure: func(_ context.Context, _ esutil.BulkIndexerItem, item esutil.BulkIndexerResponseItem, _ error) {
			refused = item.Error.Type
		}},
		esutil.BulkIndexerItem{Action: "update", DocumentID: "1", Body: strings.NewReader(`{"doc":{}}`)},
		esutil.BulkIndexerItem{Action: "delete", DocumentID: "2"},
	)
	require.NoError(t, err)
	require.Equal(t, [4]uint64{1, 1, 1, 1}, [4]uint64{stats.NumIndexed, stats.NumFailed, stats.NumUpdated, stats.NumDeleted})
	require.Equal(t, badDocument, refused)
	require.Equal(t, []string{
		`{"n":1} action=index index=own id=1 pipeline=p routing=r`, `{"doc":{}} action=update index=logs id=1 pipeline=p`,
		`{"delete":{"_id":"2"}} action=delete index=logs id=2 pipeline=p`,
	}, r.Kept())
}

func TestOpenSearchsBulkIndexer(t *testing.T) {
	r := start(t, "tokens: [secret]")
	client, err := opensearch.NewClient(opensearch.Config{Addresses: []string{r.URL}, Username: "admin", Password: "secret", Transport: r.Client.Transport})
	require.NoError(t, err)
	pong, err := client.Ping()
	require.NoError(t, err)
	require.False(t, pong.IsError())
	indexer, err := opensearchutil.NewBulkIndexer(opensearchutil.BulkIndexerConfig{Client: client, Index: "logs", NumWorkers: 1, FlushBytes: 4096})
	require.NoError(t, err)
	var want []string
	for i := range 1000 {
		document := fmt.Sprintf(`{"n":%d}`, i)
		require.NoError(t, indexer.Add(t.Context(), opensearchutil.BulkIndexerItem{Action: "index", DocumentID: fmt.Sprint(i), Body: strings.NewReader(document)}))
		want = append(want, fmt.Sprintf("%s action=index index=logs id=%d", document, i))
	}
	require.NoError(t, indexer.Close(t.Context()))
	require.EqualValues(t, len(want), indexer.Stats().NumIndexed)
	require.Equal(t, want, r.Kept())
}
