// The program of turn_images.py, as IR: crops 8 x 8 images, and stores each pixel's values together.
//
//   gpucoop-run examples/copy.mlir examples/data/digits.npy -o turned.npz
//   gpucoop-opt examples/copy.mlir -p normalize-copies,select-host-providers

!rows = memref<?x64xi8>
!turned = memref<8x8x?xi8, strided<[8, 1, 64]>>
!cropped = memref<6x8x?xi8, strided<[8, 1, 64], offset: 8>>

func.func @main(%rows: !rows {kernel.disjoint}) -> memref<6x8x?xf32> {
  %c0 = arith.constant 0 : index
  %images = memref.dim %rows, %c0 : !rows
  %turned = host.view %rows shape(%images) : !rows to !turned
  %cropped = memref.subview %turned[1, 0, 0] [6, 8, %images] [1, 1, 1] : !turned to !cropped

  %out = host.alloc(%images) : memref<6x8x?xf32>
  copy.strided %cropped to %out {unsigned_source} : !cropped to memref<6x8x?xf32>
  func.return %out : memref<6x8x?xf32>
}
