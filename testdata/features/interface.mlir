// about: Functions that store their model's names, signs and bounds, in version 1 of that format.
// compile: --iree-execution-model=async-external
// run: --function=main --input=mask=1x2xi64=1,0 --input=ids=1x2xi64=1,4
// want: 1x2xi64=[20 0]
func.func @main(%ids: tensor<?x?xi64>, %mask: tensor<?x?xi64>) -> tensor<?x?xi64> attributes {iree.reflection = {ireerun.interface = "{\"version\":1,\"inputs\":[{\"name\":\"ids\",\"sign\":\"signed\",\"dims\":[{\"name\":\"batch\"},{\"name\":\"length\",\"max\":4}],\"min\":0,\"max\":4},{\"name\":\"mask\",\"sign\":\"signed\",\"dims\":[{\"name\":\"batch\"},{\"name\":\"length\"}]}],\"outputs\":[{\"name\":\"found\",\"sign\":\"signed\",\"dims\":[{\"name\":\"batch\"},{}]}]}"}} {
  %table = arith.constant dense<[10, 20, 30, 40, 50]> : tensor<5xi64>
  %found = linalg.generic {
    indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]
  } ins(%mask : tensor<?x?xi64>) outs(%ids : tensor<?x?xi64>) {
  ^bb0(%kept: i64, %id: i64):
    %index = arith.index_cast %id : i64 to index
    %entry = tensor.extract %table[%index] : tensor<5xi64>
    %masked = arith.muli %entry, %kept : i64
    linalg.yield %masked : i64
  } -> tensor<?x?xi64>
  return %found : tensor<?x?xi64>
}

// The second result is the signed argument itself, under the other sign.
func.func @brighten(%pixels: tensor<2xi8>, %change: tensor<2xi8>) -> (tensor<2xi8>, tensor<2xi8>) attributes {iree.reflection = {ireerun.interface = "{\"version\":1,\"inputs\":[{\"name\":\"image/pixels:0\",\"sign\":\"unsigned\"},{\"name\":\"change.1\",\"sign\":\"signed\"}],\"outputs\":[{\"name\":\"sum\",\"sign\":\"unsigned\"},{\"name\":\"bits\",\"sign\":\"unsigned\"}]}"}} {
  %sum = arith.addi %pixels, %change : tensor<2xi8>
  return %sum, %change : tensor<2xi8>, tensor<2xi8>
}
