# From the repository's root: docker build -f deploy/Dockerfile -t evolgan-study .
# One image serves the site and the workers. PyTorch's wheel brings CUDA, so a GPU needs only the host's driver.
FROM python:3.14-slim

ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
# First and alone, so that a change to the code does not install PyTorch again.
COPY requirements.txt requirements.lock /source/
RUN pip install --requirement /source/requirements.txt --constraint /source/requirements.lock
COPY . /source
RUN pip install --no-deps --build-constraint /source/requirements.lock /source \
    && useradd --create-home evolgan \
    && install -d -o evolgan -m 700 /data

USER evolgan
ENV EVOLGAN_DATA_DIR=/data HF_HOME=/data/huggingface
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["evolgan-study"]
CMD ["serve", "--host", "0.0.0.0"]
