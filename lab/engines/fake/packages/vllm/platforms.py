"""The imitation always finds its GPU."""


class CudaPlatform:
    def is_unspecified(self) -> bool:
        return False


current_platform = CudaPlatform()
